#include "systemd/notify.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstring>

#include "base/fd.h"

namespace hoststate {
namespace {

using Clock = std::chrono::steady_clock;

// Waits for `events` or a hangup; a signal neither ends the wait nor starts it anew.
Status waitFor(const Fd& fd, short events, Clock::time_point end, Failure atEnd) {
  pollfd wanted = {fd.get(), events, 0};
  const int ready = retryInterrupted([&] {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(end - Clock::now()).count();
    return left > 0 ? poll(&wanted, 1, static_cast<int>(left)) : 0;
  });
  if (ready < 0) return lastFailure("poll", atEnd.path);
  if (ready == 0) return atEnd;
  return Done{};
}

// Connected, since only then does poll(2) say when the receiver has room.
Result<Fd> connectTo(const std::string& name) {
  sockaddr_un address = {};
  address.sun_family = AF_UNIX;
  if (name.size() > sizeof address.sun_path) return Failure{ENAMETOOLONG, "connect", name};
  name.copy(address.sun_path, name.size());
  // Every byte of an abstract name counts, so the length must not take in a closing NUL.
  if (address.sun_path[0] == '@') address.sun_path[0] = '\0';
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size());

  Fd fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd) return lastFailure("socket");
  if (connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), length) < 0) {
    return lastFailure("connect", name);
  }
  return fd;
}

}  // namespace

Status sendNotification(const Notification& notification) {
  const Result<Fd> fd = connectTo(notification.socket);
  if (!fd) return fd.failure();

  iovec text = {const_cast<char*>(notification.text.data()), notification.text.size()};
  msghdr message = {};
  message.msg_iov = &text;
  message.msg_iovlen = 1;
  const size_t fdBytes = notification.fds.size() * sizeof(int);
  std::vector<char> control(fdBytes > 0 ? CMSG_SPACE(fdBytes) : 0);
  if (fdBytes > 0) {
    cmsghdr header = {};
    header.cmsg_level = SOL_SOCKET;
    header.cmsg_type = SCM_RIGHTS;
    header.cmsg_len = CMSG_LEN(fdBytes);
    std::memcpy(control.data(), &header, sizeof header);
    std::memcpy(control.data() + CMSG_LEN(0), notification.fds.data(), fdBytes);
    message.msg_control = control.data();
    message.msg_controllen = control.size();
  }

  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(notification.waitMs);
  while (sendmsg(fd->get(), &message, MSG_NOSIGNAL) < 0) {
    const Failure failure = lastFailure("sendmsg", notification.socket);
    if (failure.code != EAGAIN) return failure;
    if (Status room = waitFor(*fd, POLLOUT, end, failure); !room) return room;
  }
  return Done{};
}

Status awaitBarrier(const std::string& socket, int waitMs) {
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(waitMs);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) < 0) return lastFailure("pipe2");
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  if (Status sent = sendNotification({socket, "BARRIER=1", {writer.get()}, waitMs}); !sent) {
    return sent;
  }
  writer.reset();
  return waitFor(reader, 0, end, Failure{ETIMEDOUT, "poll", socket});
}

}  // namespace hoststate
