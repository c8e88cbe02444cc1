#pragma once

#include "support/profiles.hpp"

/// Made-up traces of a small Llama.
namespace tierline::test {

/// Three layers of width 1,024, with 8 heads of 128, 2 of them for keys; 4,096 wide between; 32,000 tokens.
inline constexpr const char* traced_config =
    R"({"model_type": "llama", "hidden_size": 1024, "intermediate_size": 4096,
    "num_hidden_layers": 3, "num_attention_heads": 8, "num_key_value_heads": 2, "vocab_size": 32000})";

struct TraceStyle {
  bool has_shapes = true;
  bool joins = false;  ///< queries, keys and values; gate and up
  bool has_ends = true;
  bool is_naive = false;
  std::string extra;  ///< a kernel after each attention
};

/// Every kernel takes 100 us, and starts 2 us after the one before.
class ModelTrace {
 public:
  explicit ModelTrace(TraceStyle style = {}) : m_style(std::move(style)) {}

  ModelTrace& step(int batch, int tokens, int cached, int layers = 3) {
    if (m_style.has_ends) add("indexSelectLargeIndex", "aten::index_select");
    for (int layer = 0; layer < layers; ++layer) {
      const int rows = batch * tokens;
      add("rms_norm_kernel", "");
      for (const int outputs : m_style.joins ? std::vector{1536} : std::vector{1024, 256, 256})
        product(rows, outputs, 1024);
      add("rotary_embedding_kernel", "");
      attention(batch, tokens, tokens + cached);
      if (!m_style.extra.empty()) add(m_style.extra, "");
      product(rows, 1024, 1024);
      add("rms_norm_kernel", "");
      for (const int outputs : m_style.joins ? std::vector{8192} : std::vector{4096, 4096})
        product(rows, outputs, 1024);
      add("act_and_mul_kernel", "");
      product(rows, 1024, 4096);
    }
    if (m_style.has_ends) product(batch, 32000, 1024);
    return *this;
  }

  ModelTrace& pause(double length) {
    m_clock += length;
    return *this;
  }

  ModelTrace& annotation(const std::string& name) {
    m_text.event("user_annotation", name, m_clock - 20, 1);
    return *this;
  }

  [[nodiscard]] std::string text(const std::string& members = "") const { return m_text.text(members); }
  [[nodiscard]] const std::vector<std::string>& kernels() const { return m_kernels; }

 private:
  void attention(int batch, int queries, int keys) {
    if (m_style.is_naive) {
      add("some_gemm", "aten::bmm", fmt::format("[{0},{1},128],[{0},128,{2}]", batch * 8, queries, keys));
      add("softmax_warp_forward", "");
      add("some_gemm", "aten::bmm", fmt::format("[{0},{1},{2}],[{0},{2},128]", batch * 8, queries, keys));
    } else {
      add("flash_fwd_kernel", "aten::_flash_attention_forward",
          fmt::format("[{0},{1},8,128],[{0},{2},2,128],[{0},{2},2,128]", batch, queries, keys));
    }
  }

  void product(int rows, int outputs, int inputs) {
    add("some_gemm", "aten::mm", fmt::format("[{0},{1}],[{1},{2}]", rows, inputs, outputs));
  }

  void add(const std::string& kernel, const std::string& op, const std::string& sizes = "") {
    const std::string inputs =
        sizes.empty()
            ? ""
            : fmt::format(
                  R"("Input Dims":[{}],"Input type":["c10::BFloat16","c10::BFloat16","c10::BFloat16"])",
                  sizes);
    m_text.launched(kernel, m_clock - 10, m_clock, 100, m_style.has_shapes ? op : "", inputs);
    m_kernels.push_back(kernel);
    m_clock += 102;
  }

  TraceStyle m_style;
  TraceText m_text;
  std::vector<std::string> m_kernels;
  double m_clock = 100;
};

/// llama-bench's table for Llama-3.1-8B.
inline std::string bench_table(const std::string& rate, const std::string& test = "tg128") {
  return fmt::format(
      "|model|size|params|backend|fa|test|t/s|\n|-|-|-|-|-|-|-|\n|llama 8B Q4_K - Medium|4.58 GiB|8.03 "
      "B|CUDA|1|{}|{}|\n",
      test, rate);
}

}  // namespace tierline::test
