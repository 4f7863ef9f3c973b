#include "fs/accounts.h"

#include <grp.h>
#include <pwd.h>

#include <vector>

namespace hoststate::fs {
namespace {

template <typename Record, typename Id>
Result<std::optional<Account>> find(const Account& wanted, const char* syscall,
                                    int (*byName)(const char*, Record*, char*, size_t, Record**),
                                    int (*byId)(Id, Record*, char*, size_t, Record**),
                                    char* Record::*name, Id Record::*id) {
  constexpr size_t kLargestRecord = 64 << 20;
  for (std::vector<char> buffer(4096);; buffer.resize(buffer.size() * 4)) {
    Record record, *found = nullptr;
    const int code =
        wanted.name.empty()
            ? byId(static_cast<Id>(wanted.id), &record, buffer.data(), buffer.size(), &found)
            : byName(wanted.name.c_str(), &record, buffer.data(), buffer.size(), &found);
    if (found != nullptr) return std::optional<Account>({record.*name, record.*id});
    if (code == 0 || code == ENOENT || code == ESRCH) return std::optional<Account>();
    if (code != ERANGE || buffer.size() >= kLargestRecord) return Failure{code, syscall};
  }
}

}  // namespace

Result<std::optional<Account>> findAccount(bool isGroup, const Account& wanted) {
  return isGroup
             ? find(wanted, "getgrnam", getgrnam_r, getgrgid_r, &group::gr_name, &group::gr_gid)
             : find(wanted, "getpwnam", getpwnam_r, getpwuid_r, &passwd::pw_name, &passwd::pw_uid);
}

}  // namespace hoststate::fs
