#include "tierline/engine/profile.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/embedded.hpp"
#include "tierline/io/toml.hpp"

namespace tierline {
namespace {

constexpr Count engine_format_version = 1;

/// One table of a profile. Each key that it has replaces the value from the release before.
class ProfileTable {
 public:
  explicit ProfileTable(TomlField table) : m_table(std::move(table)) {}

  template <class T>
  void read(std::string_view key, T& target) {
    m_known_keys.push_back(key);
    if (const auto field = m_table.find(key)) take(*field, target);
  }

  void refuse_unread_keys() const { m_table.allow_only(m_known_keys); }

 private:
  static void take(const TomlField& field, std::string& text) { text = field.text(); }
  static void take(const TomlField& field, bool& flag) { flag = field.boolean(); }
  static void take(const TomlField& field, Count& count) { count = field.integer(); }
  static void take(const TomlField& field, std::optional<Count>& count) { count = field.integer(1); }
  static void take(const TomlField& field, Bytes& size) { size = parse_size(field.text()); }
  static void take(const TomlField& field, double& share) { share = parse_fraction(field.text()); }
  static void take(const TomlField& field, EngineDefaults& defaults);
  static void take(const TomlField& field, ReserveRule& rule);
  static void take(const TomlField& field, EngineLimits& limits);
  static void take(const TomlField& field, Scheduling& rules);

  template <class Enum>
    requires std::is_enum_v<Enum>
  static void take(const TomlField& field, Enum& value) {
    value = parse_name<Enum>(field.text(), field.place());
  }

  template <class T>
  static void take(const TomlField& field, std::vector<T>& items) {
    items.clear();
    for (const TomlField& item : field.list()) take(item, items.emplace_back());
  }

  TomlField m_table;
  std::vector<std::string_view> m_known_keys;
};

void ProfileTable::take(const TomlField& field, EngineDefaults& defaults) {
  ProfileTable table(field);
  std::vector<Count> graph_batch{0};
  table.read("from", defaults.from);
  table.read("except", defaults.except);
  table.read("chunk_tokens", defaults.chunk_tokens);
  table.read("sequences", defaults.sequences);
  table.read("graph_batch", graph_batch);
  table.read("least_reserve", defaults.least_reserve);
  table.refuse_unread_keys();
  defaults.graph_batch = graph_batch.front();
  defaults.wide_graph_batch = graph_batch.back();
}

void ProfileTable::take(const TomlField& field, ReserveRule& rule) {
  ProfileTable table(field);
  table.read("fixed", rule.fixed);
  table.read("per_token", rule.per_token);
  table.read("per_graph", rule.per_graph);
  table.read("per_graph_and_group", rule.per_graph_and_group);
  table.read("per_rank", rule.per_rank);
  table.read("speculation", rule.speculation);
  table.refuse_unread_keys();
}

void ProfileTable::take(const TomlField& field, EngineLimits& limits) {
  ProfileTable table(field);
  table.read("sequences", limits.sequences);
  table.read("devices", limits.devices);
  table.read("vendors", limits.vendors);
  table.read("has_ranks", limits.has_ranks);
  table.read("has_stages", limits.has_stages);
  table.read("drafts_in_stages", limits.drafts_in_stages);
  table.read("needs_even_hosts", limits.needs_even_hosts);
  table.read("joins_hosts", limits.joins_hosts);
  table.read("streams_weights", limits.streams_weights);
  table.read("streams_cache", limits.streams_cache);
  table.read("spare_context", limits.spare_context);
  table.refuse_unread_keys();
}

void ProfileTable::take(const TomlField& field, Scheduling& rules) {
  ProfileTable table(field);
  table.read("is_continuous", rules.is_continuous);
  table.read("mixes", rules.mixes);
  table.read("looks_ahead", rules.looks_ahead);
  table.read("caches_prefixes", rules.caches_prefixes);
  table.read("splits_batches", rules.splits_batches);
  table.read("reserved_output", rules.reserved_output);
  table.refuse_unread_keys();
}

void read_release(const TomlField& field, EngineProfile& profile) {
  ProfileTable table(field);
  table.read("since", profile.since);
  table.read("source", profile.source);
  table.read("budget", profile.budget);
  table.read("memory_fraction", profile.memory_fraction);
  table.read("reserve", profile.reserve);
  table.read("defaults", profile.defaults);
  table.read("limits", profile.limits);
  table.read("scheduling", profile.scheduling);
  table.read("dealing", profile.dealing);
  table.read("cuts_prompts", profile.cuts_prompts);
  table.read("shares_chunk", profile.shares_chunk);
  table.read("starts_with_longest", profile.starts_with_longest);
  table.read("graphs_in_budget", profile.graphs_in_budget);
  table.read("expands_latents", profile.expands_latents);
  table.read("has_rotary_table", profile.has_rotary_table);
  table.read("page_tokens", profile.paging.page_tokens);
  table.read("spare_pages", profile.paging.spare_pages);
  table.read("windows", profile.paging.windows);
  table.read("state_copies", profile.paging.state_copies);
  table.read("state_share", profile.paging.state_share);
  table.read("logs_pool_by_group", profile.paging.logs_pool_by_group);
  table.read("context", profile.context);
  table.read("runtime", profile.runtime);
  table.read("collectives", profile.collectives);
  table.read("switch_collectives", profile.switch_collectives);
  table.read("workspace", profile.workspace);
  table.read("graphs", profile.graphs);
  table.read("allocator", profile.allocator);
  table.read("allocator_share", profile.allocator_share);
  table.read("keeps", profile.keeps);
  table.read("timed_on", profile.timed_on);
  table.read("measured", profile.measured);
  table.read("margin", profile.margin);
  table.read("sampler_bytes", profile.sampler_bytes);
  table.refuse_unread_keys();
}

}  // namespace

EngineProfile find_profile(std::string_view reference, Purpose purpose) {
  const EngineRelease wanted = parse_release(reference, purpose);
  EngineProfile profile{.kind = wanted.kind, .version = wanted.version, .defaults = {{}}};
  const toml::table file = parse_toml(
      as_document(*std::ranges::find(embedded_engines(), name_of(profile.kind), &EmbeddedFile::name)));
  const TomlField root(file);
  root.require_version(engine_format_version);
  profile.title = root.at("title").text();
  for (const TomlField& release : root.at("release").list()) {
    if (!profile.since.empty() && wanted.version < parse_version(release.at("since").text())) break;
    read_release(release, profile);
  }
  return profile;
}

std::string name_of(const EngineProfile& profile) {
  return fmt::format("{}@{}", name_of(profile.kind), profile.since);
}

const EngineDefaults& defaults_on(const EngineProfile& profile, const Machine& machine) {
  const std::string capability = value_of(machine.compute_capability).value_or("");
  return *std::ranges::find_if(profile.defaults.rbegin(), profile.defaults.rend(),
                               [&](const EngineDefaults& defaults) {
                                 return memory_capacity(machine) >= defaults.from &&
                                        std::ranges::count(defaults.except, capability) == 0;
                               });
}

}  // namespace tierline
