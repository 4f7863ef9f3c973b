#include "systemd/bus.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <new>
#include <unordered_map>

#include "base/thread.h"
#include "systemd/message.h"

namespace hoststate {
namespace {

// dbus-daemon refuses a connection's 129th unanswered call.
constexpr size_t kMaxUnanswered = 96;
// So that a flood of signals can't keep requests and finished replies waiting.
constexpr int kMessagesPerTurn = 256;
constexpr uint8_t kMethodReturn = 2, kMethodError = 3, kSignal = 4;

std::string errorJson(const char* name, const char* message) {
  std::string json = "{\"name\":";
  appendQuoted(name, json);
  json += ",\"message\":";
  appendQuoted(message, json);
  return json + '}';
}

}  // namespace

// All that lives on the bus thread.
class Bus::Loop {
 public:
  Loop(Bus& shared, const Options& options, const SdBus& sd)
      : shared_(shared), options_(options), sd_(sd) {}
  Loop(const Loop&) = delete;
  ~Loop() {
    if (!bus_) return;
    sd_.bus_close(bus_);
    sd_.bus_unref(bus_);
  }

  // Returns Done once closed, or why the connection ended.
  Status run() {
    if (const int code = connect(); code < 0) return Failure{-code, "connect", options_.address};
    while (takeRequests()) {
      int code = sendBacklog();
      if (code >= 0) code = receive();
      if (!events_.empty())
        options_.onEvents(std::exchange(events_, {}) + ']', std::exchange(fds_, {}));
      if (code == 0 && !canSend()) code = wait();
      if (code < 0) return Failure{-code, "sd_bus_process", options_.address};
    }
    return Done{};
  }

 private:
  struct Exchange {
    Request request;
    size_t sentBytes = 0;
    size_t unanswered = 0;
    std::vector<std::string> replies = {};
    std::vector<Fd> received = {};
  };
  struct Slot {
    std::shared_ptr<Exchange> exchange;
    size_t index;
  };

  int connect() {
    const auto filter = [](sd_bus_message* message, void* loop, BusError*) {
      try {
        return static_cast<Loop*>(loop)->onMessage(message);
      } catch (const std::bad_alloc&) {
        static_cast<Loop*>(loop)->outOfMemory_ = true;
        return 1;
      }
    };
    int code = sd_.bus_new(&bus_);
    if (code >= 0) code = sd_.bus_set_address(bus_, options_.address.c_str());
    if (code >= 0) code = sd_.bus_set_bus_client(bus_, options_.brokered);
    if (code >= 0) code = sd_.bus_add_filter(bus_, nullptr, filter, this);
    return code < 0 ? code : sd_.bus_start(bus_);
  }

  bool takeRequests() {
    std::lock_guard lock(shared_.mutex_);
    for (Request& request : shared_.requests_) {
      if (request.calls.empty()) {
        cancel(request.id);
      } else {
        backlog_.push_back(std::make_shared<Exchange>(Exchange{std::move(request)}));
      }
    }
    shared_.requests_.clear();
    return !shared_.closed_;
  }

  // A service may never answer, and its calls must not hold up the others for good.
  void cancel(uint64_t id) {
    const auto hasId = [id](const auto& exchange) { return exchange->request.id == id; };
    backlog_.erase(std::remove_if(backlog_.begin(), backlog_.end(), hasId), backlog_.end());
    for (auto slot = unanswered_.begin(); slot != unanswered_.end();) {
      slot = hasId(slot->second.exchange) ? unanswered_.erase(slot) : std::next(slot);
    }
  }

  bool canSend() const { return !backlog_.empty() && unanswered_.size() < kMaxUnanswered; }

  int sendBacklog() {
    while (canSend()) {
      const std::shared_ptr<Exchange> exchange = backlog_.front();
      const std::string& calls = exchange->request.calls;
      std::string_view rest = std::string_view(calls).substr(exchange->sentBytes);
      const Result<Message> call = unpackCall(sd_, bus_, rest, exchange->request.fds);
      if (call) {
        uint64_t cookie = 0;
        if (const int code = sd_.bus_send(bus_, call->get(), &cookie); code < 0) return code;
        unanswered_.emplace(cookie, Slot{exchange, exchange->replies.size()});
        exchange->replies.emplace_back();
        ++exchange->unanswered;
      } else if (call.failure().code != ENOTCONN) {
        exchange->replies.push_back(
            errorJson("org.freedesktop.DBus.Error.InvalidArgs", "D-Bus can't carry this call"));
        rest = {};
      } else {
        return -call.failure().code;
      }
      exchange->sentBytes = calls.size() - rest.size();
      if (rest.empty()) {
        exchange->request.fds.clear();
        backlog_.pop_front();
      }
      reportIfAnswered(*exchange);
    }
    return 0;
  }

  // Zero when nothing is left to read.
  int receive() {
    int code = 1;
    for (int i = 0; i < kMessagesPerTurn && code > 0; ++i) {
      code = sd_.bus_process(bus_, nullptr);
      if (outOfMemory_) return -ENOMEM;
    }
    return code;
  }

  int wait() {
    const int events = sd_.bus_get_events(bus_);
    if (events < 0) return events;
    uint64_t until = UINT64_MAX;
    if (const int code = sd_.bus_get_timeout(bus_, &until); code < 0) return code;
    pollfd fds[] = {{sd_.bus_get_fd(bus_), static_cast<short>(events), 0},
                    {shared_.wakeup_.get(), POLLIN, 0}};
    if (poll(fds, 2, millisecondsUntil(until)) < 0) return errno == EINTR ? 0 : -errno;
    eventfd_t count;
    if (fds[1].revents) eventfd_read(fds[1].fd, &count);
    return 0;
  }

  // Nonzero tells the library that the message is dealt with.
  int onMessage(sd_bus_message* message) {
    uint8_t type = 0;
    sd_.bus_message_get_type(message, &type);
    if (type == kSignal) {
      onSignal(message);
    } else if (type == kMethodReturn || type == kMethodError) {
      onReply(message);
    } else {
      return 0;
    }
    return 1;
  }

  void onSignal(sd_bus_message* message) {
    // systemd broadcasts. A signal addressed to us passed no match rule, so anyone may have sent
    // it.
    if (!options_.exact && options_.brokered && sd_.bus_message_get_destination(message)) return;
    const char* path = sd_.bus_message_get_path(message);
    const char* member = sd_.bus_message_get_member(message);
    if (!path || !member || !(options_.exact || isFollowed(member, path))) return;
    std::string event = "[";
    appendQuoted(path, event);
    event += ',';
    appendQuoted(member, event);
    event += ',';
    if (!appendBody(sd_, message, event, options_.exact ? &fds_ : nullptr)) return;
    if (options_.exact) {
      appendQuoted(sd_.bus_message_get_interface(message), event += ',');
      appendQuoted(sd_.bus_message_get_sender(message), event += ',');
    }
    addEvent(event += ']');
  }

  bool isFollowed(const std::string& member, const char* path) {
    std::lock_guard lock(shared_.mutex_);
    return shared_.followed_.count(member + ' ' + path) + shared_.followed_.count(member) > 0;
  }

  void onReply(sd_bus_message* message) {
    uint64_t cookie = 0;
    sd_.bus_message_get_reply_cookie(message, &cookie);
    const auto found = unanswered_.extract(cookie);
    if (!found) return;
    Exchange& exchange = *found.mapped().exchange;
    std::string& reply = exchange.replies[found.mapped().index];
    if (const BusError* error = sd_.bus_message_get_error(message)) {
      reply = errorJson(error->name, error->message);
    } else if (!appendBody(sd_, message, reply, options_.exact ? &exchange.received : nullptr)) {
      reply = errorJson("org.freedesktop.DBus.Error.InconsistentMessage", "unreadable reply");
    }
    --exchange.unanswered;
    reportIfAnswered(exchange);
  }

  void reportIfAnswered(Exchange& exchange) {
    if (exchange.unanswered > 0 || exchange.sentBytes < exchange.request.calls.size()) return;
    std::string event = '[' + std::to_string(exchange.request.id) + ",[";
    for (const std::string& reply : exchange.replies) event.append(reply) += ',';
    event.back() = ']';
    for (Fd& fd : exchange.received) fds_.push_back(std::move(fd));
    addEvent(event + ']');
  }

  void addEvent(const std::string& event) {
    events_ += events_.empty() ? '[' : ',';
    events_ += event;
  }

  Bus& shared_;
  const Options& options_;
  const SdBus& sd_;
  sd_bus* bus_ = nullptr;
  std::deque<std::shared_ptr<Exchange>> backlog_;
  std::unordered_map<uint64_t, Slot> unanswered_;
  std::string events_;
  std::vector<Fd> fds_;
  bool outOfMemory_ = false;
};

Result<std::shared_ptr<Bus>> Bus::open(Options options) {
  Fd wakeup(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wakeup) return lastFailure("eventfd");
  std::shared_ptr<Bus> bus(new Bus(std::move(wakeup)));
  const Status started = startAbandonableThread("hoststate-bus", [bus, options] {
    const Result<SdBus> sd = loadSdBus();
    if (!sd) return options.onLost(sd.failure());
    if (Status entered = enterRoot(options.root); !entered)
      return options.onLost(entered.failure());
    try {
      const Status ended = Loop(*bus, options, *sd).run();
      if (!ended) options.onLost(ended.failure());
    } catch (const std::bad_alloc&) {
      options.onLost(Failure{ENOMEM, "malloc"});
    }
  });
  if (!started) return started.failure();
  return bus;
}

void Bus::send(Request request) {
  std::unique_lock lock(mutex_);
  requests_.push_back(std::move(request));
  const bool isFirst = requests_.size() == 1;
  lock.unlock();
  if (isFirst) wake();
}

void Bus::follow(const std::string& signal, bool followed) {
  std::lock_guard lock(mutex_);
  if (followed) {
    followed_.insert(signal);
  } else {
    followed_.erase(signal);
  }
}

void Bus::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  lock.unlock();
  wake();
}

void Bus::wake() { eventfd_write(wakeup_.get(), 1); }

}  // namespace hoststate
