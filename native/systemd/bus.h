#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/root.h"

namespace hoststate {

// One D-Bus connection. An sd_bus must stay on one thread, so it has its own; the methods here may
// be called from any other, and none of them waits.
class Bus {
 public:
  struct Options {
    RootPtr root;
    std::string address;
    bool brokered;  // a message bus, and not a socket straight to the peer
    // For any service: bodies lose nothing (see systemd/message.h), and every signal is passed
    // on, with its interface and sender after its body.
    bool exact;
    // A JSON array of what arrived, in order. Each is [id, [reply...]] or [path, member, body].
    // A reply is its body, or {"name", "message"} for an error. The fds are those that the JSON
    // names. Called on the bus thread.
    std::function<void(std::string, std::vector<Fd>)> onEvents;
    // The connection could not be made, or has ended. Nothing follows. Called on the bus thread.
    std::function<void(Failure)> onLost;
  };

  // One or more calls, packed as systemd/message.h says. They are pipelined, and answered together.
  // Without any, it cancels the request that had this id.
  struct Request {
    uint64_t id;
    std::string calls;
    std::vector<Fd> fds;
  };

  static Result<std::shared_ptr<Bus>> open(Options options);

  void send(Request request);
  // Signals are dropped on the bus thread unless their "member path", or "member", is followed.
  void follow(const std::string& signal, bool followed);
  void close();

 private:
  class Loop;

  explicit Bus(Fd wakeup) : wakeup_(std::move(wakeup)) {}
  void wake();

  const Fd wakeup_;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::unordered_set<std::string> followed_;
  bool closed_ = false;
};

}  // namespace hoststate
