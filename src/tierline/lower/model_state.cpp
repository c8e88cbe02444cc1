#include "tierline/lower/model_state.hpp"

#include <algorithm>
#include <string>
#include <utility>

namespace tierline {
namespace {

/// Of weights in several formats, laid end to end.
constexpr Format packed{.name = "packed", .block_bits = 8};

/// The weights of a segment that have the same replicas, flattened into one row.
struct Bucket {
  std::string prefix;
  Replicas replicas;
  Count trained = 0;
  Bytes trained_size;  ///< as products read them
  Bytes frozen_size;
};

void add_to(Bucket& bucket, const Tensor& tensor, const StatePlan& plan) {
  const Bytes size = stored_size(tensor, {});
  if (!is_trained(tensor, {.adapters_only = plan.adapters_only})) {
    bucket.frozen_size += size;
    return;
  }
  bucket.trained_size += size;
  bucket.trained =
      checked_add(bucket.trained, checked_multiply(tensor.rows.factor * experts_in(tensor), tensor.columns));
}

Tensor flat(std::string name, Count elements, const Format& format, Role role, bool is_on_host = false) {
  return {.name = std::move(name),
          .rows = fixed(1),
          .columns = elements,
          .format = format,
          .role = role,
          .lifetime = Lifetime::model,
          .host_share = is_on_host ? 1.0 : 0.0};
}

/// A kernel of its own. `updated` tensors are read and then written.
struct FlatOperator {
  std::string name;
  Operation operation = Streaming{};
  std::vector<Tensor> read;
  std::vector<Tensor> updated;
  std::vector<Tensor> written;
  Processor processor = Processor::device;
};

void add(ProgramBuilder& builder, const FlatOperator& flat_op) {
  Operator op{.name = flat_op.name, .operation = flat_op.operation, .processor = flat_op.processor};
  std::vector<TensorId> results;
  for (const Tensor& tensor : flat_op.read) op.operands.push_back(read_of(builder, builder.add(tensor)));
  for (const Tensor& tensor : flat_op.updated)
    op.operands.push_back(read_of(builder, results.emplace_back(builder.add(tensor))));
  for (const Tensor& tensor : flat_op.written) results.push_back(builder.add(tensor));
  for (const TensorId result : results) op.operands.push_back(write_of(builder, result));
  builder.add(std::move(op));
}

class StateLowering {
 public:
  /// No kernel runs before the embedding's weights arrive, or after its gradients are made.
  StateLowering(const StatePlan& plan, Segment::Kind kind)
      : m_plan(plan), m_stalls(kind == Segment::Kind::embedding) {}

  void add_bucket(const Bucket& bucket) {
    add_weights(bucket);
    if (bucket.trained == 0) return;
    m_state.trained += bucket.trained;
    add_update(bucket, add_gradients(bucket));
  }

  /// The two copies of a tied table add up their gradients.
  void add_tie(const Tensor& table, Count span) {
    const Tensor gradients =
        flat("tied_gradients", table.rows.factor * table.columns, m_plan.formats.gradients, Role::gradients);
    add(m_update, {"tied_all_reduce",
                   Collective{.ranks = 2, .degree = Degree::pipeline, .stride = span},
                   {gradients},
                   {},
                   {gradients}});
  }

  ModelState finish() && {
    for (const auto& [program, builder] :
         {std::pair(&m_state.gather, &m_gather), std::pair(&m_state.reduce, &m_reduce),
          std::pair(&m_state.accumulate, &m_accumulate), std::pair(&m_state.update, &m_update)}) {
      *program = std::move(*builder).finish();
      program->host.sharers = m_plan.host_sharers;
    }
    return std::move(m_state);
  }

 private:
  [[nodiscard]] Count share_of(Count whole, const Bucket& bucket, Count from_zero) const {
    return ceil_div(whole, m_plan.zero >= from_zero ? bucket.replicas.ranks : 1);
  }

  void hold(Bytes ModelState::* place, const Tensor& tensor) {
    (tensor.host_share > 0 ? m_state.on_host : m_state.*place) += stored_size(tensor, {});
  }

  /// A lone device only copies, and only if the host keeps one side.
  void add_transfer(ProgramBuilder& builder, const Bucket& bucket, Collective::Kind kind, const Tensor& from,
                    const Tensor& to) const {
    const auto [ranks, stride] = bucket.replicas;
    if (ranks > 1) {
      std::string name = from.name + "_" + std::string(name_of(kind));
      std::ranges::replace(name, '-', '_');
      add(builder, {name, Collective{kind, ranks, {}, Degree::data, stride, m_stalls}, {from}, {}, {to}});
    } else if (from.host_share != to.host_share) {
      add(builder, {from.name + "_copy", Streaming{}, {from}, {}, {to}});
    }
  }

  void add_weights(const Bucket& bucket) {
    const bool is_on_host = m_plan.offload == Offload::parameters;
    const std::string name = bucket.prefix + "weights";
    const Bytes size = stored_size(m_plan.formats.weights, 1, bucket.trained) + bucket.frozen_size;
    hold(&ModelState::weights,
         flat(name, share_of(size.value, bucket, 3), packed, Role::weights, is_on_host));
    if (m_plan.zero == 3 && (bucket.replicas.ranks > 1 || is_on_host)) m_state.whole_weights += size;

    // Below stage 3 a rank needs only what the others have updated.
    const Count moved = (bucket.trained_size + (m_plan.zero == 3 ? bucket.frozen_size : Bytes{})).value;
    if (m_plan.zero == 0 || moved == 0) return;
    add_transfer(m_gather, bucket, Collective::Kind::all_gather,
                 flat(name, share_of(moved, bucket, 1), packed, Role::weights, is_on_host),
                 flat(name, moved, packed, Role::weights));
  }

  /// Returns those that this rank's update reads.
  Tensor add_gradients(const Bucket& bucket) {
    const bool is_on_host = m_plan.offload != Offload::none && streams_gradients(m_plan);
    const auto part = [&](Count elements, bool at_host) {
      return flat(bucket.prefix + "gradients", elements, m_plan.formats.gradients, Role::gradients, at_host);
    };
    const Tensor whole = part(bucket.trained, false);
    const Tensor reduced = part(share_of(bucket.trained, bucket, 1), is_on_host);
    hold(&ModelState::gradients, m_plan.zero >= 2 ? reduced : whole);
    if (m_plan.zero >= 2 && (bucket.replicas.ranks > 1 || is_on_host)) {
      // Those that stay whole are sums over many micro-batches.
      m_state.whole_gradients +=
          stored_size(m_plan.pipeline_span ? m_plan.formats.master.value_or(whole.format) : whole.format, 1,
                      bucket.trained);
    }
    add_transfer(m_reduce, bucket,
                 m_plan.zero == 0 ? Collective::Kind::all_reduce : Collective::Kind::reduce_scatter, whole,
                 reduced);
    add(m_accumulate, {bucket.prefix + "gradient_sum",
                       Streaming{vector_flops::add},
                       {streams_gradients(m_plan) ? reduced : whole}});
    return reduced;
  }

  void add_update(const Bucket& bucket, Tensor gradients) {
    const StateFormats& formats = m_plan.formats;
    const bool is_on_host = m_plan.offload != Offload::none;
    const auto part = [&](const char* name, const Format& format, Role role, bool at_host) {
      return flat(bucket.prefix + name, gradients.columns, format, role, at_host);
    };
    const auto copy = [&](const char* name, const Tensor& from, bool to_host) {
      Tensor to = from;
      to.host_share = to_host ? 1 : 0;
      add(m_update, {bucket.prefix + name, Streaming{}, {from}, {}, {to}});
      return to;
    };
    FlatOperator update{bucket.prefix + "update", Streaming{vector_flops::update}};
    update.processor = is_on_host ? Processor::host : Processor::device;
    if (gradients.host_share == 0) {
      add(m_update, {bucket.prefix + "gradient_norm", Streaming{vector_flops::weighted_sum}, {gradients}});
      if (is_on_host) hold(&ModelState::gradients, gradients = copy("gradients_copy", gradients, true));
    }
    update.read = {gradients};
    for (const Format& format : formats.moments)
      hold(&ModelState::moments,
           update.updated.emplace_back(part("moments", format, Role::optimizer, is_on_host)));
    const Tensor weights = part("weights", formats.weights, Role::weights, is_on_host);
    if (formats.master) {
      hold(&ModelState::master,
           update.updated.emplace_back(part("master_weights", *formats.master, Role::optimizer, is_on_host)));
      update.written = {weights};
    } else {
      update.updated.push_back(weights);
      if (m_plan.offload == Offload::optimizer) hold(&ModelState::weights, weights);
    }
    add(m_update, update);
    if (m_plan.offload == Offload::optimizer) copy("weights_copy", weights, false);
  }

  const StatePlan& m_plan;
  bool m_stalls;
  ModelState m_state;
  ProgramBuilder m_gather{Fusion::none};
  ProgramBuilder m_reduce{Fusion::none};
  ProgramBuilder m_accumulate{Fusion::none};
  ProgramBuilder m_update{Fusion::none};
};

}  // namespace

ModelState lower_state(const Segment& segment, const StatePlan& plan) {
  const std::vector<Tensor>& tensors = segment.passes.forward.tensors;
  const bool borrows = segment.kind == Segment::Kind::loss && !plan.pipeline_span;
  Bucket dense{"", plan.dense};
  Bucket experts{"expert_", plan.experts};
  for (TensorId id = 0; id < tensors.size(); ++id) {
    const bool is_borrowed = borrows && id == segment.tied_table;
    if (tensors[id].lifetime == Lifetime::model && !is_borrowed)
      add_to(tensors[id].bank ? experts : dense, tensors[id], plan);
  }
  StateLowering lowering(plan, segment.kind);
  if (segment.tied_table && plan.pipeline_span && !plan.adapters_only)
    lowering.add_tie(tensors[*segment.tied_table], *plan.pipeline_span);
  lowering.add_bucket(dense);
  lowering.add_bucket(experts);
  return std::move(lowering).finish();
}

}  // namespace tierline
