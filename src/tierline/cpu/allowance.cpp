#include "tierline/cpu/allowance.hpp"

#include <algorithm>

#include "tierline/core/text.hpp"
#include "tierline/cpu/system_files.hpp"

namespace tierline::cpu {
namespace {

namespace fs = std::filesystem;

bool lists(std::string_view commas, std::string_view item) {
  return std::ranges::count(split(commas, ','), item) > 0;
}

/// From lines of "4:cpu,cpuacct:/path". Version 2 has the empty controller.
std::optional<fs::path> own_cgroup(const fs::path& root, std::string_view controller) {
  const std::string text = system_text(root / "proc/self/cgroup");
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() >= 3 && lists(fields[1], controller))
      return line.substr(fields[2].data() - line.data());
  }
  return std::nullopt;
}

/// The folders of this process's cgroup and of the ancestors that it can see.
std::vector<fs::path> cgroup_folders(const fs::path& root, std::string_view controller) {
  const auto own = own_cgroup(root, controller);
  const std::string mounts = system_text(root / "proc/self/mountinfo");
  std::vector<fs::path> folders;
  for (const std::string_view line : split(mounts, '\n')) {
    // ID PARENT DEVICE SUBTREE MOUNT_POINT ... - TYPE SOURCE OPTIONS
    const auto fields = split(line, ' ');
    if (!own || fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (controller.empty() ? type != "cgroup2" : type != "cgroup" || !lists(fields.back(), controller))
      continue;
    folders.push_back(root / fs::path(fields[4]).relative_path());
    for (const fs::path& part : own->lexically_relative(fields[3])) {
      if (part == "..") break;  // a container may be shown its own cgroup as the whole tree
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

template <class T>
void tighten(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

void apply_quota(Allowance& allowance, const fs::path& folder, Count quota, Count period) {
  if (quota <= 0 || period <= 0) return;
  tighten(allowance.cpus, static_cast<double>(quota) / static_cast<double>(period));
  allowance.throttled_periods += system_number(folder / "cpu.stat", "nr_throttled ").value_or(0);
}

/// Cached files count as used, but the idle ones give way.
void apply_memory_limit(Allowance& allowance, const fs::path& folder, const char* limit_file,
                        const char* usage_file, const char* idle_key) {
  const auto limit = system_number(folder / limit_file);
  if (!limit || *limit <= 0) return;
  const Count used = system_number(folder / usage_file).value_or(0) -
                     system_number(folder / "memory.stat", idle_key).value_or(0);
  tighten(allowance.memory, Bytes{*limit});
  tighten(allowance.free_memory, Bytes{*limit - std::clamp<Count>(used, 0, *limit)});
}

}  // namespace

Allowance read_allowance(const fs::path& root) {
  constexpr Bytes kibibyte{1024};
  Allowance allowance;
  const fs::path meminfo = root / "proc/meminfo";
  if (const auto total = system_number(meminfo, "MemTotal:")) allowance.memory = kibibyte * *total;
  if (const auto free = system_number(meminfo, "MemAvailable:")) allowance.free_memory = kibibyte * *free;
  if (const auto addresses = system_number(root / "proc/self/limits", "Max address space")) {
    const Bytes mapped = kibibyte * system_number(root / "proc/self/status", "VmSize:").value_or(0);
    tighten(allowance.free_memory, std::max(Bytes{*addresses} - mapped, Bytes{}));
  }

  for (const fs::path& folder : cgroup_folders(root, "")) {
    if (const auto quota = numbers_in(system_text(folder / "cpu.max")); quota.size() == 2)
      apply_quota(allowance, folder, quota[0], quota[1]);
    for (const char* limit : {"memory.max", "memory.high"})
      apply_memory_limit(allowance, folder, limit, "memory.current", "inactive_file ");
  }
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    apply_quota(allowance, folder, system_number(folder / "cpu.cfs_quota_us").value_or(0),
                system_number(folder / "cpu.cfs_period_us").value_or(0));
  }
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    apply_memory_limit(allowance, folder, "memory.limit_in_bytes", "memory.usage_in_bytes",
                       "total_inactive_file ");
  }
  return allowance;
}

Count usable_threads(const Allowance& allowance, Count processors) {
  const auto most = static_cast<double>(processors);
  return std::max<Count>(static_cast<Count>(std::min(allowance.cpus.value_or(most), most)), 1);
}

}  // namespace tierline::cpu
