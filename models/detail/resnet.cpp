// timm's ResNets: a stem, and four stages of basic or bottleneck blocks.
#include <spool/models/detail/architectures.h>

#include <algorithm>

namespace spool::detail {
namespace {

struct ResNetSize {
  std::string_view name;
  bool has_bottlenecks;
  std::array<int64_t, 4> blocks;
  int64_t groups = 1, base_width = 64;  ///< of a bottleneck's middle, in the first stage
  std::array<int64_t, 4> channels = {64, 128, 256, 512};
};

constexpr auto resnet_sizes = std::to_array<ResNetSize>({
    {"resnet18", false, {2, 2, 2, 2}},
    {"resnet34", false, {3, 4, 6, 3}},
    {"resnet26", true, {2, 2, 2, 2}},
    {"resnet50", true, {3, 4, 6, 3}},
    {"resnet101", true, {3, 4, 23, 3}},
    {"resnet152", true, {3, 8, 36, 3}},
    {"resnet200", true, {3, 24, 36, 3}},
    {"wide_resnet50_2", true, {3, 4, 6, 3}, 1, 128},
    {"wide_resnet101_2", true, {3, 4, 23, 3}, 1, 128},
    {"resnext50_32x4d", true, {3, 4, 6, 3}, 32, 4},
    {"resnext101_32x4d", true, {3, 4, 23, 3}, 32, 4},
    {"resnext101_32x8d", true, {3, 4, 23, 3}, 32, 8},
});

ResNetSize read_resnet_size(const Assembly& assembly) {
  const JsonValue& config = assembly.config();
  const auto found =
      std::ranges::find(resnet_sizes, config["architecture"].text(), &ResNetSize::name);
  if (found == resnet_sizes.end()) config["architecture"].refuse_as_not_built();
  ResNetSize size = *found;
  const JsonValue changes = config["model_args"];
  for (const std::string& key : changes.keys()) {
    if (key != "layers" && key != "channels") changes[key].refuse_as_not_built();
    const std::vector<JsonValue> four = changes[key].list();
    if (four.size() != 4) changes[key].refuse("must have a number for each of the four stages");
    for (size_t i = 0; i < four.size(); ++i) {
      key == "layers" ? size.blocks[i] = assembly.count_layers(four[i])
                      : size.channels[i] = four[i].integer();
    }
  }
  return size;
}

class ResNet final : public ImageArchitecture {
 public:
  explicit ResNet(Assembly& assembly) {
    const JsonValue& config = assembly.config();
    config["global_pool"].expect("avg");
    const ResNetSize size = read_resnet_size(assembly);
    const auto unit = [&](const std::string& convolution, const std::string& norm, int64_t in,
                          int64_t out, int64_t kernel, int64_t stride = 1, int64_t groups = 1) {
      const nn::Conv2dLayerOptions options = {
          .stride = stride, .padding = kernel / 2, .groups = groups, .bias = false};
      return Unit{assembly.put(convolution, nn::Conv2d(in, out, kernel, options)),
                  assembly.put(norm, nn::BatchNorm2d(out))};
    };
    int64_t in = 64;
    stem_.emplace(unit("conv1", "bn1", 3, in, 7, 2));
    for (size_t stage = 0; stage < size.blocks.size(); ++stage) {
      const int64_t channels = size.channels[stage];
      const int64_t out = size.has_bottlenecks ? 4 * channels : channels;
      for (int64_t i = 0; i < size.blocks[stage]; ++i, in = out) {
        const std::string at = fmt::format("layer{}.{}.", stage + 1, i);
        const int64_t stride = stage > 0 && i == 0 ? 2 : 1;
        Block& block = blocks_.emplace_back();
        if (size.has_bottlenecks) {
          const int64_t middle = channels * size.base_width / 64 * size.groups;
          block.units.push_back(unit(at + "conv1", at + "bn1", in, middle, 1));
          block.units.push_back(
              unit(at + "conv2", at + "bn2", middle, middle, 3, stride, size.groups));
          block.units.push_back(unit(at + "conv3", at + "bn3", middle, out, 1));
        } else {
          block.units.push_back(unit(at + "conv1", at + "bn1", in, out, 3, stride));
          block.units.push_back(unit(at + "conv2", at + "bn2", out, out, 3));
        }
        if (stride != 1 || in != out)
          block.shortcut.emplace(
              unit(at + "downsample.0", at + "downsample.1", in, out, 1, stride));
      }
    }
    const int64_t classes =
        config["num_classes"].integer(config["pretrained_cfg"]["num_classes"].integer(1000));
    head = &assembly.put("fc", nn::Linear(in, classes));
  }

  Tensor features(const Tensor& images) override {
    Tensor x = max_pool2d(relu((*stem_)(images)), 3, {.stride = 2, .padding = 1});
    for (const Block& block : blocks_) {
      const Tensor skipping = block.shortcut ? (*block.shortcut)(x) : x;
      for (const Unit& unit : block.units)
        x = relu(&unit == &block.units.back() ? unit(x) + skipping : unit(x));
    }
    return global_avg_pool2d(x);
  }

 private:
  struct Unit {
    Tensor operator()(const Tensor& x) const { return norm(convolution(x)); }

    nn::Conv2d& convolution;
    nn::BatchNorm2d& norm;
  };

  struct Block {
    std::vector<Unit> units;
    std::optional<Unit> shortcut;
  };

  std::optional<Unit> stem_;
  std::vector<Block> blocks_;
};

}  // namespace

std::shared_ptr<ImageArchitecture> make_resnet(Assembly& assembly) {
  return std::make_shared<ResNet>(assembly);
}

}  // namespace spool::detail
