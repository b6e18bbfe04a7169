#include <spool/core/system/detail/atomic_file.h>
#include <spool/io/detail/npy_format.h>
#include <spool/io/detail/unicode.h>
#include <spool/io/npy.h>

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <memory>

namespace spool {
namespace {

constexpr size_t zip_piece = size_t{1} << 30;  // minizip counts in 32 bits

struct ZipMember {
  std::string name;
  unz_file_info64 info = {};
};

void for_each_member(const detail::InputFile& file, unzFile zip,
                     detail::FunctionRef<void(const ZipMember&)> visit) {
  unz_global_info64 all{};
  unzGetGlobalInfo64(zip, &all);
  for (uint64_t i = 0; i < all.number_entry; ++i) {
    ZipMember member;
    const bool is_found =
        (i == 0 ? unzGoToFirstFile(zip) : unzGoToNextFile(zip)) == UNZ_OK &&
        unzGetCurrentFileInfo64(zip, &member.info, nullptr, 0, nullptr, 0, nullptr, 0) == UNZ_OK;
    member.name.resize(member.info.size_filename);
    if (!is_found || unzGetCurrentFileInfo64(zip, nullptr, member.name.data(), member.name.size(),
                                             nullptr, 0, nullptr, 0) != UNZ_OK)
      file.refuse("the archive's directory is corrupt at entry {}", i);
    // Folders, and what macOS adds to an archive.
    if (!member.name.ends_with('/') && !member.name.starts_with("__MACOSX/")) visit(member);
  }
}

void check_members(const detail::InputFile& file, unzFile zip, const NpzLimits& limits) {
  constexpr uint64_t best_ratio = 1032;  // of deflate
  auto room = static_cast<uint64_t>(file.remaining());
  int64_t bytes = 0, members = 0;
  for_each_member(file, zip, [&](const ZipMember& member) {
    const auto& [name, info] = member;
    if (name.ends_with("data.pkl"))
      file.refuse(
          "this is from torch.save. Save the tensors with safetensors' save_file or numpy.savez");
    if (!name.ends_with(".npy")) file.refuse("the member {:?} is no .npy file", name);
    if ((info.flag & 1) != 0) file.refuse("the member {:?} is encrypted", name);
    if (info.compression_method != 0 && info.compression_method != Z_DEFLATED)
      file.refuse("the member {:?} is packed by method {}, and spool reads deflate", name,
                  info.compression_method);
    if (info.compressed_size > room ||
        info.uncompressed_size >
            info.compressed_size * (info.compression_method == 0 ? 1 : best_ratio))
      file.refuse("the member {:?} claims more bytes than the file can hold: it is corrupt", name);
    room -= info.compressed_size;
    bytes += static_cast<int64_t>(info.uncompressed_size);
    if (bytes > limits.max_bytes)
      file.refuse("it unpacks to more than max_bytes, {}", limits.max_bytes);
    if (++members > limits.max_members)
      file.refuse("it has more than max_members, {}", limits.max_members);
  });
}

// Lets minizip write to an AtomicFile. No exception may pass through its C.
struct ZipTarget {
  zlib_filefunc64_def functions() {
    zlib_filefunc64_def all{};
    all.opaque = this;
    all.zopen64_file = [](void* self, const void*, int) { return self; };
    all.zwrite_file = [](void* self, void*, const void* data, uLong size) -> uLong {
      ZipTarget& own = *static_cast<ZipTarget*>(self);
      own.place += static_cast<int64_t>(size);
      return own.attempt(
                 [&] { own.file.write(std::span(static_cast<const std::byte*>(data), size)); })
                 ? size
                 : 0;
    };
    all.ztell64_file = [](void* self, void*) -> ZPOS64_T {
      return static_cast<ZipTarget*>(self)->place;
    };
    all.zseek64_file = [](void* self, void*, ZPOS64_T offset, int) -> long {
      ZipTarget& own = *static_cast<ZipTarget*>(self);
      return own.attempt([&] { own.file.seek(own.place = static_cast<int64_t>(offset)); }) ? 0 : -1;
    };
    all.zclose_file = all.zerror_file = [](void*, void*) { return 0; };
    return all;
  }

  bool attempt(detail::FunctionRef<void()> work) try {
    if (!failure) work();
    return !failure;
  } catch (...) {
    failure = std::current_exception();
    return false;
  }

  detail::AtomicFile file;
  int64_t place = 0;
  std::exception_ptr failure = {};
};

}  // namespace

TensorMap load_npz(const std::string& path, NpzLimits limits) try {
  const detail::InputFile file("load_npz", path);
  const std::unique_ptr<void, int (*)(unzFile)> zip(unzOpen64(path.c_str()), unzClose);
  if (!zip) {
    std::string start(4, ' ');
    file.descriptor().read_at(0, std::as_writable_bytes(std::span(start)));
    if (!start.starts_with("PK")) file.refuse_format("this is no .npz file: it is no zip archive");
    if (start == "PK\5\6") return {};  // the end record alone, which minizip does not open
    file.refuse("the archive has no directory at its end: it is cut short or corrupt");
  }
  check_members(file, zip.get(), limits);
  TensorMap tensors;
  for_each_member(file, zip.get(), [&](const ZipMember& each) {
    const auto check = [&](int status) {
      if (status < 0)
        file.refuse("the member {:?} is corrupt{}", each.name,
                    status == UNZ_CRCERROR ? ": its checksum is wrong" : "");
      return status;
    };
    check(unzOpenCurrentFile(zip.get()));
    detail::InputFile member(file, each.name, static_cast<int64_t>(each.info.uncompressed_size),
                             [&](std::span<std::byte> bytes) {
                               return check(unzReadCurrentFile(zip.get(), bytes.data(),
                                                               std::min(bytes.size(), zip_piece)));
                             });
    if (!tensors.emplace(each.name.substr(0, each.name.size() - 4), detail::read_npy(member))
             .second)
      file.refuse("the member {:?} appears twice", each.name);
    check(unzCloseCurrentFile(zip.get()));
  });
  return tensors;
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("load_npz");
}

void save_npz(const std::string& path, const TensorMap& tensors, NpzOptions options) {
  constexpr uLong names_are_utf8 = 1 << 11;
  constexpr size_t most_members = 65534;  // of a plain directory
  if (tensors.size() > most_members)
    throw ValueError("save_npz: cannot write {:?}: there are {} tensors, and the limit is {}", path,
                     tensors.size(), most_members);
  ZipTarget target{{"save_npz", path}};
  const auto check = [&](int status) {
    if (target.failure) std::rethrow_exception(target.failure);
    if (status != ZIP_OK)
      throw FileError("save_npz: cannot write {:?}: minizip fails with {}", path, status);
  };
  zlib_filefunc64_def functions = target.functions();
  std::unique_ptr<void, int (*)(zipFile)> zip(
      zipOpen2_64(path.c_str(), APPEND_STATUS_CREATE, nullptr, &functions),
      [](zipFile open) { return zipClose(open, nullptr); });
  for (const auto& entry : tensors) {
    const std::string name = entry.first + ".npy";
    if (name.size() > 4096 || name.find('\0') != std::string::npos ||
        detail::valid_length(name) != name.size())
      throw ValueError(
          "save_npz: cannot write {:?}: the name {:?} is no UTF-8 text of up to 4092 bytes", path,
          entry.first);
    const bool is_large = entry.second.defined() && entry.second.numel() >= (int64_t{1} << 28);
    zip_fileinfo info{};
    info.dosDate = 0x210000;  // the first day of 1980, so that equal tensors give equal files
    check(zipOpenNewFileInZip4_64(zip.get(), name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr,
                                  options.compressed ? Z_DEFLATED : 0,
                                  options.compressed ? Z_DEFAULT_COMPRESSION : 0, 0, -MAX_WBITS,
                                  DEF_MEM_LEVEL, Z_DEFAULT_STRATEGY, nullptr, 0, 0, names_are_utf8,
                                  is_large ? 1 : 0));
    detail::write_npy("save_npz", path, entry.second, false, [&](std::span<const std::byte> bytes) {
      for (size_t done = 0; done < bytes.size(); done += zip_piece)
        check(
            zipWriteInFileInZip(zip.get(), &bytes[done], std::min(bytes.size() - done, zip_piece)));
    });
    check(zipCloseFileInZip(zip.get()));
  }
  check(zipClose(zip.release(), nullptr));
  target.file.commit();
}

}  // namespace spool
