#include "mount/detached.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "base/syscalls.h"
#include "mount/point_lock.h"

namespace hoststate::mount {
namespace {

// Absent from older headers.
constexpr unsigned kCloneTree = 1, kRecursive = 0x8000;
constexpr unsigned kFromEmptyPath = 0x04, kToEmptyPath = 0x40;
constexpr unsigned kContextCloexec = 1, kSetFlag = 0, kSetString = 1, kCreate = 6;
constexpr size_t kLongestValue = 255;

struct MountAttributes {
  uint64_t set, clear, propagation, userNamespace;
};

std::string lastMessage(const Fd& context) {
  std::string message;
  char line[1024];
  for (ssize_t length; (length = read(context.get(), line, sizeof line)) > 2;) {
    message.assign(line + 2, length - 2);
  }
  return message;
}

// Nothing if the word is too long for fsconfig(2), and otherwise whether it was accepted.
std::optional<bool> offer(const Fd& context, const std::string& word) {
  const size_t equals = word.find('=');
  const bool isFlag = equals == std::string::npos;
  const std::string value = isFlag ? "" : word.substr(equals + 1);
  if (value.size() > kLongestValue) return std::nullopt;
  return callKernel(Syscall::kFsconfig, context.get(), isFlag ? kSetFlag : kSetString,
                    word.substr(0, equals).c_str(), isFlag ? nullptr : value.c_str(), 0) == 0;
}

std::vector<std::string> wordsFor(const NewMount& request, const std::string& source,
                                  std::vector<std::string> words) {
  constexpr std::pair<uint64_t, const char*> kSuperblockFlags[] = {{MS_RDONLY, "ro"},
                                                                   {MS_SYNCHRONOUS, "sync"},
                                                                   {MS_DIRSYNC, "dirsync"},
                                                                   {MS_LAZYTIME, "lazytime"}};
  words.insert(words.begin(), "source=" + source);
  for (const auto& [flag, word] : kSuperblockFlags) {
    if (request.flags & flag) words.push_back(word);
  }
  return words;
}

}  // namespace

Result<Fd> cloneMount(const Target& source, bool recursive) {
  const Result<Fd> from = openTarget(source, "open_tree");
  if (!from) return from.failure();
  const unsigned flags = kCloneTree | O_CLOEXEC | AT_EMPTY_PATH | (recursive ? kRecursive : 0);
  Fd tree(callKernel(Syscall::kOpenTree, from->get(), "", flags));
  if (!tree) return lastFailure("open_tree", source.path);
  return tree;
}

Status setMountAttributes(const Fd& tree, uint64_t set, uint64_t clear, const std::string& path) {
  const MountAttributes attributes{set, clear, 0, 0};
  if (callKernel(Syscall::kMountSetattr, tree.get(), "", AT_EMPTY_PATH | kRecursive, &attributes,
                 sizeof attributes) < 0) {
    return lastFailure("mount_setattr", path);
  }
  return Done{};
}

Status attachMount(const Fd& tree, const Target& target) {
  // Also where it is held to no mount: another hoststate may be about to unmount the top one.
  const PointLock lock(target.path);
  const Result<Fd> point = openTarget(target, "move_mount");
  if (!point) return point.failure();
  if (callKernel(Syscall::kMoveMount, tree.get(), "", point->get(), "",
                 kFromEmptyPath | kToEmptyPath) == 0) {
    return Done{};
  }
  // AppArmor, as LXC sets it up, lets no detached tree be attached.
  if (errno == EACCES) markRefused(Syscall::kMoveMount);
  if (isAllowed(Syscall::kMoveMount)) return lastFailure("move_mount", target.path);
  // The tree may hold the only copy of someone's files, so the older call is tried too.
  if (callKernel(Syscall::kMount, tree.procPath().c_str(), point->procPath().c_str(), nullptr,
                 MS_MOVE, nullptr) == 0) {
    return Done{};
  }
  return Failure{ENOSYS, "move_mount", target.path};
}

Status mountByWords(const NewMount& request, const std::vector<std::string>& words,
                    unsigned attributes, const Target& target) {
  const Result<block::LoopDevice> source = sourceOf(request);
  if (!source) return source.failure();
  const Fd context(callKernel(Syscall::kFsopen, request.fstype.c_str(), kContextCloexec));
  if (!context) return lastFailure("fsopen", target.path);
  const auto refusal = [&] {
    Failure failure = lastFailure("fsconfig", target.path);
    failure.detail = lastMessage(context);
    return failure;
  };
  for (const std::string& word : wordsFor(request, source->path, words)) {
    const std::optional<bool> isAccepted = offer(context, word);
    if (isAccepted == false) return refusal();
    if (!isAccepted) {
      return Failure{ENAMETOOLONG, "fsconfig", target.path,
                     "in so long a list of options, no value can have over 255 bytes"};
    }
  }
  if (callKernel(Syscall::kFsconfig, context.get(), kCreate, nullptr, nullptr, 0) < 0)
    return refusal();
  const Fd tree(callKernel(Syscall::kFsmount, context.get(), kContextCloexec, attributes));
  return tree ? attachMount(tree, target) : lastFailure("fsmount", target.path);
}

Result<Refusal> findRefusedOption(const std::string& fstype,
                                  const std::vector<std::string>& words) {
  const Fd context(callKernel(Syscall::kFsopen, fstype.c_str(), kContextCloexec));
  if (!context) return lastFailure("fsopen");
  for (size_t index = 0; index < words.size(); ++index) {
    if (offer(context, words[index]) == false) {
      return Refusal{static_cast<int64_t>(index), lastMessage(context)};
    }
  }
  return Refusal{};
}

Result<bool> tryFilesystem(const NewMount& request, std::vector<std::string> words,
                           const std::string& path) {
  const Result<block::LoopDevice> source = sourceOf(request);
  if (!source) return source.failure();
  const Fd context(callKernel(Syscall::kFsopen, request.fstype.c_str(), kContextCloexec));
  if (!context) return errno == ENODEV ? Result<bool>(lastFailure("mount", path)) : false;
  for (const std::string& word : wordsFor(request, source->path, std::move(words))) {
    if (offer(context, word) != true) return false;
  }
  if (callKernel(Syscall::kFsconfig, context.get(), kCreate, nullptr, nullptr, 0) == 0) return true;
  Failure failure = lastFailure("mount", path);
  failure.detail = lastMessage(context);
  return failure;
}

}  // namespace hoststate::mount
