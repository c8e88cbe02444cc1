#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "tierline/core/integer.hpp"

/// Writes GGUF files for tests and benchmarks. It shares nothing with the reader.
namespace tierline::test::gguf {

struct Type {
  int id = 0;
  Count block = 1;
  Count bytes = 0;
};

inline constexpr Type f32{0, 1, 4};
inline constexpr Type f16{1, 1, 2};
inline constexpr Type q5_0{6, 32, 22};
inline constexpr Type q8_0{8, 32, 34};
inline constexpr Type q4_k{12, 256, 144};
inline constexpr Type q6_k{14, 256, 210};
inline constexpr Type mxfp4{39, 32, 17};

struct Tensor {
  std::vector<Count> shape;
  Type type = f32;
};

struct File {
  std::map<std::string, std::string> values;  ///< each as it is stored, with its type first
  std::map<std::string, Tensor> tensors;
  int version = 3;
};

/// A header, and the size of the file with its data.
struct Image {
  std::string header;
  Count size = 0;
};

inline std::string little_endian(Count value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(static_cast<std::uint64_t>(value) >> (8U * i));
  return text;
}

inline std::string counted(const std::string& text) { return little_endian(std::ssize(text), 8) + text; }

inline std::string number(Count value) { return little_endian(4, 4) + little_endian(value, 4); }
inline std::string text(const std::string& value) { return little_endian(8, 4) + counted(value); }

/// What stands before the items of an array.
inline std::string array_of(int type, Count length) {
  return little_endian(9, 4) + little_endian(type, 4) + little_endian(length, 8);
}

inline std::string numbers(const std::vector<Count>& values) {
  std::string bytes = array_of(5, std::ssize(values));
  for (const Count value : values) bytes += little_endian(value, 4);
  return bytes;
}

inline Image image_of(const File& file) {
  const auto aligned = [](Count size) { return (size + 31) / 32 * 32; };
  std::string header = "GGUF" + little_endian(file.version, 4) + little_endian(std::ssize(file.tensors), 8) +
                       little_endian(std::ssize(file.values), 8);
  for (const auto& [key, value] : file.values) header.append(counted(key)).append(value);
  Count end = 0;
  for (const auto& [name, tensor] : file.tensors) {
    header += counted(name) + little_endian(std::ssize(tensor.shape), 4);
    Count elements = 1;
    for (const Count length : tensor.shape) {
      header += little_endian(length, 8);
      elements *= length;
    }
    header += little_endian(tensor.type.id, 4) + little_endian(aligned(end), 8);
    end = aligned(end) + (elements / tensor.type.block * tensor.type.bytes);
  }
  const Count size = aligned(std::ssize(header)) + end;
  return {std::move(header), size};
}

/// As llama-gguf-split does it, by file name: only the first part has the model's metadata.
inline std::map<std::string, File> split_file(const File& file, const std::string& stem, Count parts) {
  const auto digits = [](Count value) { return std::to_string(100'000 + value).substr(1); };
  std::vector<File> files(parts);
  files.front().values = file.values;
  Count index = 0;
  for (const auto& tensor : file.tensors)
    files[index++ * parts / std::ssize(file.tensors)].tensors.insert(tensor);
  std::map<std::string, File> named;
  for (Count part = 0; part < parts; ++part) {
    auto& values = files[part].values;
    values["split.no"] = little_endian(2, 4) + little_endian(part, 2);
    values["split.count"] = little_endian(2, 4) + little_endian(parts, 2);
    values["split.tensors.count"] = little_endian(5, 4) + little_endian(std::ssize(file.tensors), 4);
    named[stem + "-" + digits(part + 1) + "-of-" + digits(parts) + ".gguf"] = files[part];
  }
  return named;
}

struct Shape {
  Count layers = 2;
  Count hidden = 256;
  Count heads = 4;
  Count kv_heads = 2;
  Count head_dim = 64;
  Count width = 512;
  Count vocabulary = 1000;
};

inline std::string block(Count layer, const std::string& name) {
  return "blk." + std::to_string(layer) + "." + name;
}

/// Llama's tensors under any architecture's name, with every matrix of one type.
inline File dense_file(const std::string& architecture, const Shape& shape = {}, Type type = f16) {
  const auto [layers, hidden, heads, kv_heads, head_dim, width, vocabulary] = shape;
  File file{.values = {{"general.architecture", text(architecture)},
                       {architecture + ".block_count", number(layers)},
                       {architecture + ".context_length", number(131'072)},
                       {architecture + ".embedding_length", number(hidden)},
                       {architecture + ".attention.head_count", number(heads)},
                       {architecture + ".attention.head_count_kv", number(kv_heads)}},
            .tensors = {{"token_embd.weight", {{hidden, vocabulary}, type}},
                        {"output.weight", {{hidden, vocabulary}, type}},
                        {"output_norm.weight", {{hidden}}}}};
  for (Count layer = 0; layer < layers; ++layer) {
    const auto add = [&](const std::string& name, Tensor tensor) {
      file.tensors[block(layer, name + ".weight")] = std::move(tensor);
    };
    for (const char* name : {"attn_norm", "ffn_norm"}) add(name, {{hidden}});
    add("attn_q", {{hidden, heads * head_dim}, type});
    for (const char* name : {"attn_k", "attn_v"}) add(name, {{hidden, kv_heads * head_dim}, type});
    add("attn_output", {{heads * head_dim, hidden}, type});
    for (const char* name : {"ffn_gate", "ffn_up"}) add(name, {{hidden, width}, type});
    add("ffn_down", {{width, hidden}, type});
  }
  return file;
}

/// Turns every MLP of a dense file into `count` routed experts of its shape.
inline void add_experts(File& file, const std::string& architecture, const Shape& shape, Count count,
                        Type type) {
  file.values[architecture + ".expert_used_count"] = number(4);
  for (Count layer = 0; layer < shape.layers; ++layer) {
    for (const std::string name : {"ffn_gate", "ffn_up", "ffn_down"}) {
      const auto dense = file.tensors.extract(block(layer, name + ".weight")).mapped().shape;
      file.tensors[block(layer, name + "_exps.weight")] = {{dense[0], dense[1], count}, type};
    }
    file.tensors[block(layer, "ffn_gate_inp.weight")] = {{shape.hidden, count}};
  }
}

/// As large as a real one: tokens, their types, and twice as many merges.
inline void add_tokenizer(File& file, Count tokens) {
  const auto strings = [](Count count, const std::string& stem) {
    std::string bytes = array_of(8, count);
    for (Count i = 0; i < count; ++i) bytes += counted(stem + std::to_string(i));
    return bytes;
  };
  file.values["tokenizer.ggml.tokens"] = strings(tokens, "t");
  file.values["tokenizer.ggml.merges"] = strings(2 * tokens, "tok ");
  file.values["tokenizer.ggml.token_type"] = array_of(5, tokens) + std::string(4 * tokens, '\1');
}

/// The data is a hole, so the file takes no room.
inline void write_sparse(const std::filesystem::path& path, const File& file) {
  const Image image = image_of(file);
  std::ofstream(path, std::ios::binary) << image.header;
  std::filesystem::resize_file(path, image.size);
}

}  // namespace tierline::test::gguf
