#include "tierline/reconcile/sightings.hpp"

#include <algorithm>

#include "tierline/core/text.hpp"
#include "tierline/diagnose/torch_operators.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline {
namespace {

KernelRole role_by_name(std::string_view name) {
  using enum KernelRole;
  const KernelKind kind = kind_of_work(name);
  const std::string words =
      lower_case(short_name(name).append(1, ' ').append(name.substr(0, name.find_first_of("<("))));
  if (kind == KernelKind::collective) return collective;
  if (mentions_any(words, {"and_cache", "cache_kernel", "kv_cache", "kvcache", "norm", "rotary", "rope"}))
    return streaming;
  if (mentions_any(words, {"splitkreduce", "fixup", "reduce_segments", "_combine", "fwdcombine", "merge_attn",
                           "mergestates", "postgsu"}) &&
      !mentions(words, "routing"))
    return finishing;
  if (mentions_any(words, {"quantize_q8", "quantize_mmq", "prepare_varlen"})) return preparing;
  if (mentions_any(words, {"indexselect", "index_select", "embedding", "get_rows", "gather_kernel"}))
    return lookup;
  if (mentions_any(words, {"finalize", "scatter"})) return streaming;
  if (kind == KernelKind::attention) return attention;
  if (kind == KernelKind::product || mentions_any(words, {"fused_moe_kernel", "wvsplitk", "machete"}))
    return product;
  const bool streams = mentions_any(
      words, {"aten::", "triton_",   "silu",     "gelu",    "glu",    "act",    "topk",  "rout",  "moe",
              "expert", "bitmatrix", "soft_max", "sampl",   "argmax", "quant",  "index", "sort",  "scan",
              "bcast",  "cpy",       "set_rows", "convert", "ssm",    "conv1d", "delta", "chunk_"});
  return kind != KernelKind::other || streams ? streaming : foreign;
}

std::optional<ProductSizes> product_sizes(std::span<const TensorNote> inputs) {
  // A bias comes before the two matrices.
  for (std::size_t i = inputs.size(); i-- > 1;) {
    const std::vector<Count>& left = inputs[i - 1].sizes;
    const std::vector<Count>& right = inputs[i].sizes;
    if (left.size() < 2 || left.size() > 3 || right.size() != left.size() ||
        left.back() != right[right.size() - 2])
      continue;
    return ProductSizes{left[left.size() - 2], right.back(), left.back(),
                        left.size() == 3 ? left.front() : 1};
  }
  return std::nullopt;
}

std::optional<AttentionSizes> attention_sizes(std::string_view name, std::span<const TensorNote> inputs,
                                              Count heads) {
  if (inputs.size() < 2 || inputs[0].sizes.size() != 4 || inputs[1].sizes.size() != 4) return std::nullopt;
  const std::size_t tokens = has_heads_first(name) ? 2 : 1;
  // The heads that share their keys may be laid out as further tokens.
  const Count folded = std::max<Count>(heads / std::max<Count>(inputs[0].sizes[3 - tokens], 1), 1);
  return AttentionSizes{inputs[0].sizes[0], inputs[0].sizes[tokens] / folded, inputs[1].sizes[tokens]};
}

/// Gives false for a product that is none of the model's, such as the outer one of positions and frequencies.
bool add_sizes(Sighting& sighting, const DeviceTrace& trace, const HostOp& op, Count heads) {
  const std::string& name = trace.names[op.name];
  const auto kind = kind_of_operator(name);
  if (op.inputs == no_index) return true;
  const std::vector<TensorNote>& inputs = trace.inputs[op.inputs];
  if (kind == KernelKind::attention) sighting.attention = attention_sizes(name, inputs, heads);
  const auto sizes = kind == KernelKind::product ? product_sizes(inputs) : std::nullopt;
  if (!sizes) return true;
  sighting.product = sizes;

  return sizes->inputs > 1;
}

/// With shapes, naive attention is a product for each head that makes scores, and one that takes them.
void pair_sized_attention(std::vector<Sighting>& all, const Attention& attention) {
  const Count key_and_value =
      attention.latent ? attention.latent->key_dim + attention.latent->value_dim : 2 * attention.head_dim;
  for (std::size_t i = 1; i < all.size(); ++i) {
    const std::optional<ProductSizes> scores = all[i - 1].product;
    const std::optional<ProductSizes> values = all[i].product;
    if (!scores || !values || scores->matrices % attention.heads != 0 ||
        scores->matrices != values->matrices || scores->outputs != values->inputs ||
        scores->inputs + values->outputs != key_and_value)
      continue;
    for (Sighting* each : {&all[i - 1], &all[i]}) {
      each->kind = LandmarkKind::attention;
      each->attention = {scores->matrices / attention.heads, scores->rows, scores->outputs};
      each->product.reset();
    }
  }
}

/// Without shapes, naive attention is two products around a softmax.
void find_naive_attention(std::vector<Sighting>& all, const DeviceTrace& trace) {
  if (std::ranges::count(all, LandmarkKind::attention, &Sighting::kind) > 0) return;
  for (std::size_t i = 1; i < all.size(); ++i) {
    for (std::size_t place = all[i - 1].end; place < all[i].first && !all[i].product; ++place) {
      const std::string name = lower_case(trace.names[trace.activities[place].name]);
      if (mentions_any(name, {"softmax", "soft_max"}) && !mentions_any(name, {"topk", "moe"}) &&
          all[i - 1].kind == LandmarkKind::product && all[i].kind == LandmarkKind::product)
        all[i - 1].kind = all[i].kind = LandmarkKind::attention;
    }
  }
}

}  // namespace

Sightings sightings_in(const DeviceTrace& trace, const Attention& attention) {
  std::vector<KernelRole> by_name(trace.names.size());
  for (std::uint32_t name = 0; name < by_name.size(); ++name) by_name[name] = role_by_name(trace.names[name]);
  Sightings seen;
  for (const Activity& activity : trace.activities) {
    if (activity.device != trace.activities.front().device) break;
    const std::size_t place = seen.roles.size();
    const HostOp* op = activity.op == no_index ? nullptr : &trace.ops[activity.op];
    KernelRole& role = seen.roles.emplace_back(by_name[activity.name]);
    // PyTorch's operator says more than the name of a library's kernel.
    if (op != nullptr && trace.names[op->name].starts_with("aten::") &&
        (role == KernelRole::foreign || by_name[op->name] <= KernelRole::attention))
      role = by_name[op->name];
    if (activity.kind == Activity::Kind::fill) role = KernelRole::preparing;
    if (activity.kind == Activity::Kind::device_copy) role = KernelRole::streaming;
    if (activity.kind == Activity::Kind::host_copy) role = KernelRole::host_copy;
    if (role > KernelRole::attention) continue;
    if (op != nullptr && !seen.all.empty() && trace.activities[seen.all.back().first].op == activity.op &&
        by_name[op->name] == role && trace.names[op->name].starts_with("aten::")) {
      seen.all.back().end = place + 1;
      continue;
    }
    Sighting sighting{static_cast<LandmarkKind>(role), place, place + 1};
    if (op == nullptr || add_sizes(sighting, trace, *op, attention.heads)) {
      seen.all.push_back(sighting);
    } else {
      role = KernelRole::streaming;
    }
  }
  pair_sized_attention(seen.all, attention);
  find_naive_attention(seen.all, trace);
  return seen;
}

}  // namespace tierline
