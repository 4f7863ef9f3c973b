#include "systemd/message.h"

#include <fcntl.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace hoststate {
namespace {

constexpr char kHex[] = "0123456789abcdef";

// Null when the words have run out.
const char* takeWord(std::string_view& packed) {
  const size_t end = packed.find('\0');
  if (end == std::string_view::npos) return nullptr;
  const char* word = packed.data();
  packed.remove_prefix(end + 1);
  return word;
}

// Removes the first complete type from a signature, and returns it.
std::string_view takeType(std::string_view& signature) {
  size_t length = 0;
  for (int depth = 0; length < signature.size();) {
    const char letter = signature[length++];
    depth += (letter == '(' || letter == '{') - (letter == ')' || letter == '}');
    if (depth == 0 && letter != 'a') break;
  }
  const std::string_view type = signature.substr(0, length);
  signature.remove_prefix(length);
  return type;
}

// Each method returns a negative errno on failure. JS has limited the depth of the recursion.
class ArgumentWriter {
 public:
  ArgumentWriter(const SdBus& sd, sd_bus_message* call, std::string_view& packed,
                 const std::vector<Fd>& fds)
      : sd_(sd), call_(call), packed_(packed), fds_(fds) {}

  int values(std::string_view signature) {
    int code = 0;
    while (!signature.empty() && code >= 0) code = value(takeType(signature));
    return code;
  }

 private:
  int value(std::string_view type) {
    if (type[0] == '(' || type[0] == '{') {
      return container(type[0] == '(' ? 'r' : 'e', type.substr(1, type.size() - 2), 1);
    }
    const char* word = takeWord(packed_);
    if (!word) return -EINVAL;
    if (type == "ay") return bytes(word);
    if (type[0] == 'a') return container('a', type.substr(1), std::strtoull(word, nullptr, 10));
    return type[0] == 'v' ? container('v', word, 1) : basic(type[0], word);
  }

  int container(char kind, std::string_view contents, uint64_t count) {
    int code = sd_.bus_message_open_container(call_, kind, std::string(contents).c_str());
    for (; count > 0 && code >= 0; --count) code = values(contents);
    return code < 0 ? code : sd_.bus_message_close_container(call_);
  }

  int bytes(std::string_view hex) {
    const auto digit = [&](size_t at) { return hex[at] <= '9' ? hex[at] - '0' : hex[at] - 87; };
    std::string data(hex.size() / 2, '\0');
    for (size_t i = 0; i < data.size(); ++i) {
      data[i] = static_cast<char>(digit(2 * i) * 16 + digit(2 * i + 1));
    }
    return sd_.bus_message_append_array(call_, 'y', data.data(), data.size());
  }

  int basic(char type, const char* word) {
    if (std::strchr("sog", type)) return sd_.bus_message_append_basic(call_, type, word);
    // A negative number wraps, which gives its bits.
    const uint64_t bits = std::strtoull(word, nullptr, 10);
    if (type == 'h') return bits < fds_.size() ? number<int>(type, fds_[bits].get()) : -EINVAL;
    if (type == 'y') return number<uint8_t>(type, bits);
    if (std::strchr("nq", type)) return number<uint16_t>(type, bits);
    return std::strchr("biu", type) ? number<uint32_t>(type, bits) : number<uint64_t>(type, bits);
  }

  template <typename T>
  int number(char type, uint64_t bits) {
    const T narrow = static_cast<T>(bits);
    return sd_.bus_message_append_basic(call_, type, &narrow);
  }

  const SdBus& sd_;
  sd_bus_message* const call_;
  std::string_view& packed_;
  const std::vector<Fd>& fds_;
};

class JsonWriter {
 public:
  JsonWriter(const SdBus& sd, sd_bus_message* message, std::string& json, std::vector<Fd>* fds)
      : sd_(sd), message_(message), json_(json), fds_(fds) {}

  // Every value up to the end of the container. D-Bus limits nesting, and so this recursion.
  bool values(const char* open, char separator, const char* close) {
    json_ += open;
    for (bool first = true;; first = false) {
      char type;
      const char* contents;
      const int found = sd_.bus_message_peek_type(message_, &type, &contents);
      if (found < 0) return false;
      if (found == 0) break;
      if (!first) json_ += separator;
      if (!(contents ? container(type, contents) : basic(type))) return false;
    }
    json_ += close;
    return true;
  }

 private:
  bool container(char type, const char* contents) {
    if (fds_ && type == 'a' && contents[0] == 'y') return bytes();
    // JSON has only text keys; the entries of any other dictionary become pairs.
    const bool isObject = type == 'a' && contents[0] == '{' && std::strchr("sog", contents[1]);
    const bool isBare = type == 'v' || (type == 'e' && std::strchr("sog", contents[0]));
    const bool isTagged = type == 'v' && fds_;
    if (isTagged) json_.append("[\"").append(contents).append("\",");
    if (sd_.bus_message_enter_container(message_, type, contents) < 0) return false;
    const bool read = isObject ? values("{", ',', "}")
                      : isBare ? values("", ':', isTagged ? "]" : "")
                               : values("[", ',', "]");
    return read && sd_.bus_message_exit_container(message_) >= 0;
  }

  bool bytes() {
    const void* data = nullptr;
    size_t size = 0;
    if (sd_.bus_message_read_array(message_, 'y', &data, &size) < 0) return false;
    json_ += '"';
    for (size_t i = 0; i < size; ++i) {
      const uint8_t byte = static_cast<const uint8_t*>(data)[i];
      json_ += {kHex[byte >> 4], kHex[byte & 0xf]};
    }
    json_ += '"';
    return true;
  }

  // The message closes its own.
  bool fd() {
    int own = -1;
    if (sd_.bus_message_read_basic(message_, 'h', &own) <= 0) return false;
    if (fds_ && !fds_->emplace_back(fcntl(own, F_DUPFD_CLOEXEC, 3))) return false;
    write(fds_ ? fds_->back().get() : -1);
    return true;
  }

  bool basic(char type) {
    switch (type) {
      case 'y':
        return scalar<uint8_t>(type);
      case 'n':
        return scalar<int16_t>(type);
      case 'q':
        return scalar<uint16_t>(type);
      case 'h':
        return fd();
      case 'b':
      case 'i':
        return scalar<int32_t>(type);
      case 'u':
        return scalar<uint32_t>(type);
      case 'x':
        return scalar<int64_t>(type);
      case 't':
        return scalar<uint64_t>(type);
      case 'd':
        return scalar<double>(type);
      default:
        return scalar<const char*>(type);
    }
  }

  template <typename T>
  bool scalar(char type) {
    T value{};
    if (sd_.bus_message_read_basic(message_, type, &value) <= 0) return false;
    if (type == 'b') {
      json_ += value != T{} ? "true" : "false";
    } else if (fds_ && (type == 'x' || type == 't')) {
      json_ += '"';
      write(value);
      json_ += '"';
    } else {
      write(value);
    }
    return true;
  }

  template <typename Integer>
  void write(Integer value) {
    json_ += std::to_string(value);
  }
  void write(uint64_t value) {
    json_ += value == UINT64_MAX && !fds_ ? "1e999" : std::to_string(value);
  }
  void write(const char* value) { appendQuoted(value, json_); }
  void write(double value) {
    char digits[32] = "null";
    if (std::isfinite(value)) std::snprintf(digits, sizeof digits, "%.17g", value);
    if (std::isinf(value)) std::strcpy(digits, value < 0 ? "-1e999" : "1e999");
    // The process may have set a locale that has a decimal comma.
    std::replace(std::begin(digits), std::end(digits), ',', '.');
    json_ += digits;
  }

  const SdBus& sd_;
  sd_bus_message* const message_;
  std::string& json_;
  std::vector<Fd>* const fds_;
};

}  // namespace

Result<Message> unpackCall(const SdBus& sd, sd_bus* bus, std::string_view& packed,
                           const std::vector<Fd>& fds) {
  const char* destination = takeWord(packed);
  const char* path = takeWord(packed);
  const char* interface = takeWord(packed);
  const char* member = takeWord(packed);
  const char* types = takeWord(packed);
  if (!types) return Failure{EINVAL, "sd_bus_message_new_method_call"};

  sd_bus_message* created = nullptr;
  int code = sd.bus_message_new_method_call(bus, &created, destination, path, interface, member);
  if (code < 0) return Failure{-code, "sd_bus_message_new_method_call"};
  Message call(created, sd.bus_message_unref);
  code = ArgumentWriter(sd, created, packed, fds).values(types);
  if (code < 0) return Failure{-code, "sd_bus_message_append"};
  return call;
}

bool appendBody(const SdBus& sd, sd_bus_message* message, std::string& json, std::vector<Fd>* fds) {
  const size_t before = json.size();
  json += '[';
  if (fds) {
    const char* signature = sd.bus_message_get_signature(message, true);
    appendQuoted(signature, json);
    if (signature && *signature) json += ',';
  }
  if (JsonWriter(sd, message, json, fds).values("", ',', "]")) return true;
  json.resize(before);
  return false;
}

void appendQuoted(std::string_view text, std::string& json) {
  const auto isSpecial = [](unsigned char byte) {
    return byte < 0x20 || byte == '"' || byte == '\\';
  };
  json += '"';
  while (!text.empty()) {
    const size_t plain = std::find_if(text.begin(), text.end(), isSpecial) - text.begin();
    json += text.substr(0, plain);
    if (plain == text.size()) break;
    json += {'\\', 'u', '0', '0', kHex[text[plain] >> 4], kHex[text[plain] & 0xf]};
    text.remove_prefix(plain + 1);
  }
  json += '"';
}

}  // namespace hoststate
