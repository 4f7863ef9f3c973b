#include "base/byte_string.h"

namespace hoststate {
namespace {

// The length of the valid UTF-8 sequence that starts `bytes`, or 0.
size_t readCodePoint(std::string_view bytes, char32_t& point) {
  constexpr char32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(bytes[0]);
  point = lead;
  if (lead < 0x80) return 1;
  const size_t length = lead >= 0xf8   ? 0
                        : lead >= 0xf0 ? 4
                        : lead >= 0xe0 ? 3
                        : lead >= 0xc0 ? 2
                                       : 0;
  if (length == 0 || length > bytes.size()) return 0;
  point = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((bytes[i] & 0xc0) != 0x80) return 0;
    point = point << 6 | (bytes[i] & 0x3f);
  }
  const bool isSurrogate = point >= 0xd800 && point <= 0xdfff;
  return point < kSmallest[length] || point > 0x10ffff || isSurrogate ? 0 : length;
}

void appendUtf8(std::string& bytes, char32_t point) {
  const int trailing = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  constexpr char32_t kLead[] = {0, 0xc0, 0xe0, 0xf0};
  bytes += static_cast<char>(kLead[trailing] | point >> 6 * trailing);
  for (int i = trailing - 1; i >= 0; --i)
    bytes += static_cast<char>(0x80 | (point >> 6 * i & 0x3f));
}

}  // namespace

std::u16string decodeBytes(std::string_view bytes) {
  std::u16string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    char32_t point;
    const size_t length = readCodePoint(bytes, point);
    if (length == 0) {
      text += static_cast<char16_t>(0xdc00 | static_cast<unsigned char>(bytes[0]));
    } else if (point < 0x10000) {
      text += static_cast<char16_t>(point);
    } else {
      text += static_cast<char16_t>(0xd800 | (point - 0x10000) >> 10);
      text += static_cast<char16_t>(0xdc00 | (point & 0x3ff));
    }
    bytes.remove_prefix(length == 0 ? 1 : length);
  }
  return text;
}

std::string encodeBytes(std::u16string_view text) {
  std::string bytes;
  bytes.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    const char32_t unit = text[i];
    if ((unit & 0xfc00) == 0xd800 && i + 1 < text.size() && (text[i + 1] & 0xfc00) == 0xdc00) {
      appendUtf8(bytes, 0x10000 + ((unit & 0x3ff) << 10 | (text[++i] & 0x3ff)));
    } else if (unit >= 0xdc80 && unit <= 0xdcff) {
      bytes += static_cast<char>(unit & 0xff);
    } else {
      appendUtf8(bytes, (unit & 0xf800) == 0xd800 ? 0xfffd : unit);
    }
  }
  return bytes;
}

bool isAscii(std::string_view bytes) {
  unsigned char seen = 0;
  for (const char byte : bytes) seen |= static_cast<unsigned char>(byte);
  return seen < 0x80;
}

}  // namespace hoststate
