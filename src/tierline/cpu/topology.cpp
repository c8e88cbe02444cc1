#include "tierline/cpu/topology.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <hwloc.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline::cpu {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

Bitmap bitmap_of(std::span<const unsigned> members) {
  Bitmap bitmap(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  for (const unsigned member : members) hwloc_bitmap_set(bitmap.get(), member);
  return bitmap;
}

std::shared_ptr<hwloc_topology> load_topology() {
  hwloc_topology_t handle = nullptr;
  const char* const remedy = "check that /sys is mounted, and unset any HWLOC_ variables";
  refuse_if(hwloc_topology_init(&handle) != 0, "hwloc cannot start", remedy);
  std::shared_ptr<hwloc_topology> topology(handle, hwloc_topology_destroy);
  refuse_if(hwloc_topology_load(handle) != 0, "hwloc cannot read this machine's layout", remedy);
  return topology;
}

std::vector<hwloc_obj_t> objects_of(hwloc_topology_t topology, hwloc_obj_type_t type) {
  std::vector<hwloc_obj_t> objects;
  for (hwloc_obj_t object = nullptr;
       (object = hwloc_get_next_obj_by_type(topology, type, object)) != nullptr;)
    objects.push_back(object);
  return objects;
}

/// Innermost first.
std::vector<hwloc_obj_t> caches_above(hwloc_obj_t unit) {
  std::vector<hwloc_obj_t> caches;
  for (hwloc_obj_t object = unit; object != nullptr; object = object->parent) {
    if (hwloc_obj_type_is_dcache(object->type) != 0 && object->attr->cache.size > 0) caches.push_back(object);
  }
  return caches;
}

hwloc_obj_t core_of(hwloc_obj_t unit) { return unit->parent->type == HWLOC_OBJ_CORE ? unit->parent : unit; }

std::vector<Processor> spread_processors(hwloc_topology_t topology) {
  const Bitmap allowed = bitmap_of({});
  if (hwloc_get_cpubind(topology, allowed.get(), HWLOC_CPUBIND_THREAD) != 0) hwloc_bitmap_fill(allowed.get());
  std::map<hwloc_obj_t, int> taken_of_core;
  std::map<std::pair<int, hwloc_obj_t>, int> taken_of_cache;
  std::multimap<std::pair<int, int>, Processor> by_turn;
  for (hwloc_obj_t unit : objects_of(topology, HWLOC_OBJ_PU)) {
    if (hwloc_bitmap_isset(allowed.get(), unit->os_index) == 0) continue;
    const std::vector<hwloc_obj_t> caches = caches_above(unit);
    const int sibling = taken_of_core[core_of(unit)]++;
    by_turn.emplace(std::pair(sibling, taken_of_cache[{sibling, caches.empty() ? nullptr : caches.back()}]++),
                    unit->os_index);
  }
  refuse_if(by_turn.empty(), "hwloc finds no processor that this process may use",
            "unset any HWLOC_ variables");
  std::vector<Processor> processors;
  processors.reserve(by_turn.size());
  for (const auto& [turn, processor] : by_turn) processors.push_back(processor);
  return processors;
}

std::string package_info(hwloc_topology_t topology, const char* key) {
  for (const hwloc_obj_type_t type : {HWLOC_OBJ_PACKAGE, HWLOC_OBJ_MACHINE}) {
    for (hwloc_obj_t object : objects_of(topology, type)) {
      if (const char* value = hwloc_obj_get_info_by_name(object, key)) return printable(trimmed(value));
    }
  }
  return "";
}

}  // namespace

Topology::Topology() : m_topology(load_topology()), m_processors(spread_processors(m_topology.get())) {}

Count Topology::installed_processors() const {
  return hwloc_bitmap_weight(hwloc_topology_get_complete_cpuset(m_topology.get()));
}

std::string Topology::model() const {
  const std::string name = package_info(m_topology.get(), "CPUModel");
  return name.empty() ? std::string(trimmed(package_info(m_topology.get(), "Architecture") + " CPU")) : name;
}

Count Topology::cores_of(std::span<const Processor> processors) const {
  std::set<hwloc_obj_t> cores;
  for (const Processor processor : processors)
    cores.insert(core_of(hwloc_get_pu_obj_by_os_index(m_topology.get(), processor)));
  return std::ssize(cores);
}

std::vector<Cache> Topology::caches_of(std::span<const Processor> processors) const {
  std::vector<Cache> levels;
  std::set<hwloc_obj_t> seen;
  for (const Processor processor : processors) {
    std::size_t level = 0;
    for (hwloc_obj_t cache : caches_above(hwloc_get_pu_obj_by_os_index(m_topology.get(), processor))) {
      const Bytes size{static_cast<Count>(cache->attr->cache.size)};
      if (level == levels.size())
        levels.push_back({.size = size, .line = std::max(Bytes{cache->attr->cache.linesize}, Cache{}.line)});
      if (seen.insert(cache).second) levels[level].total += size;
      ++level;
    }
  }
  return levels;
}

std::vector<Count> Topology::nodes() const {
  std::vector<Count> numbers;
  for (hwloc_obj_t node : objects_of(m_topology.get(), HWLOC_OBJ_NUMANODE)) {
    // A GPU's memory can show up as a node, and an empty node as well.
    const bool is_gpu = node->subtype != nullptr && std::string_view(node->subtype) == "GPUMemory";
    if (node->attr->numanode.local_memory > 0 && !is_gpu) numbers.push_back(node->os_index);
  }
  return numbers;
}

Count Topology::node_of(Processor processor) const {
  return hwloc_bitmap_first(hwloc_get_pu_obj_by_os_index(m_topology.get(), processor)->nodeset);
}

bool Topology::pin(std::span<const Processor> processors) const {
  return hwloc_set_cpubind(m_topology.get(), bitmap_of(processors).get(), HWLOC_CPUBIND_THREAD) == 0 &&
         hwloc_topology_is_thissystem(m_topology.get()) != 0;
}

bool Topology::place(std::span<std::byte> memory, Count node) const {
  const auto number = static_cast<unsigned>(node);
  return hwloc_set_area_membind(m_topology.get(), memory.data(), memory.size(), bitmap_of({&number, 1}).get(),
                                HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET) == 0;
}

bool Topology::lies_on(std::span<const std::byte> memory, Count node) const {
  constexpr std::size_t samples = 100;
  constexpr int most_strays = 3;
  const Bitmap found = bitmap_of({});
  int strays = 0;
  for (std::size_t sample = 0; sample < samples; ++sample) {
    const bool is_told =
        hwloc_get_area_memlocation(m_topology.get(), &memory[memory.size() / samples * sample], 1,
                                   found.get(), HWLOC_MEMBIND_BYNODESET) == 0 &&
        hwloc_bitmap_iszero(found.get()) == 0;
    if (is_told && hwloc_bitmap_isset(found.get(), static_cast<unsigned>(node)) == 0) ++strays;
  }
  return strays <= most_strays;
}

std::string hwloc_version() { return HWLOC_VERSION; }

}  // namespace tierline::cpu
