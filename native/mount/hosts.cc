#include "mount/hosts.h"

#include <netdb.h>
#include <sys/socket.h>

#include <memory>

namespace hoststate::mount {

Result<HostLookup> lookUpHost(const std::string& name) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int outcome = getaddrinfo(name.c_str(), nullptr, &hints, &first);
  if (outcome == EAI_SYSTEM) return lastFailure("getaddrinfo");
  if (outcome != 0) return HostLookup{{}, gai_strerror(outcome), outcome == EAI_AGAIN};

  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(first, freeaddrinfo);
  HostLookup lookup;
  for (const addrinfo* one = first; one != nullptr; one = one->ai_next) {
    char text[128];
    if (getnameinfo(one->ai_addr, one->ai_addrlen, text, sizeof text, nullptr, 0, NI_NUMERICHOST) ==
        0) {
      lookup.addresses.emplace_back(text);
    }
  }
  return lookup;
}

}  // namespace hoststate::mount
