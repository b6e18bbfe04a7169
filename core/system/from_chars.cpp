#include <spool/core/system/from_chars.h>

#ifndef __cpp_lib_to_chars

#include <cerrno>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <string>

std::from_chars_result spool::detail::from_chars(const char* first, const char* last,
                                                 double& value) {
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  // strtod would also take blanks, a plus sign and hexadecimal numbers.
  std::string text(first, last);
  text = text.substr(0, text.starts_with('+') ? 0 : text.find_first_of(" \t\n\v\f\rxX"));
  char* end = nullptr;
  errno = 0;
  const double read = strtod_l(text.c_str(), &end, plain);
  const char* stop = first + (end - text.c_str());
  if (stop == first) return {first, std::errc::invalid_argument};
  if (errno == ERANGE && (read == 0 || std::isinf(read)))
    return {stop, std::errc::result_out_of_range};
  value = read;
  return {stop, {}};
}

#endif
