#pragma once

#include <map>
#include <string>

#include "tierline/io/source.hpp"
#include "tierline/model/model.hpp"

namespace tierline {

/// Reads `config`, a config.json under any name, with how its weights are quantized: as it declares, or as a
/// sidecar file in `folder` does. `stem` is the config's file name less ".json". The caller names the model.
/// A config that is in no folder has an empty Folder.
Model read_checkpoint_config(const Document& config, const Folder& folder,
                             const std::string& stem = "config");

/// Adds what the headers of the folder's safetensors files say, if it has any or an index of them.
void add_safetensors(Model& model, const Folder& folder);

struct StoredTensor {
  ByteSource file;
  Count offset = 0;
  Count elements = 0;
  Count columns = 0;
  std::optional<Format> format;  ///< if it is fp32, bf16 or fp16
};

/// Where the folder's tensors lie, by name.
std::map<std::string, StoredTensor> locate_safetensors(const Folder& folder);

}  // namespace tierline
