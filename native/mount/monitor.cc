#include "mount/monitor.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/thread.h"
#include "mount/mountinfo.h"

namespace hoststate::mount {

Result<std::shared_ptr<Monitor>> Monitor::start(std::function<void()> onChange) {
  Result<Fd> mountinfo = openMountinfo();
  if (!mountinfo) return mountinfo.failure();
  auto monitor = std::make_shared<Monitor>();
  monitor->mountinfo_ = std::move(*mountinfo);
  monitor->stopSignal_.reset(eventfd(0, EFD_CLOEXEC));
  if (!monitor->stopSignal_) return lastFailure("eventfd");

  const Status started = startAbandonableThread("hoststate-mount", [monitor, onChange] {
    pollfd fds[] = {{monitor->mountinfo_.get(), POLLPRI, 0},
                    {monitor->stopSignal_.get(), POLLIN, 0}};
    while (retryInterrupted([&] { return poll(fds, 2, -1); }) > 0 && fds[1].revents == 0)
      onChange();
  });
  if (!started) return started.failure();
  return monitor;
}

void Monitor::stop() { eventfd_write(stopSignal_.get(), 1); }

}  // namespace hoststate::mount
