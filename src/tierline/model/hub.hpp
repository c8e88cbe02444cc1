#pragma once

#include "tierline/io/source.hpp"
#include "tierline/model/hub_id.hpp"

namespace tierline {

/// A repository as the Hub has it now, subfolders included. Files are fetched in parts as they are read, and
/// nothing is saved. Throws InputError if the Hub is switched off; the folder's functions throw it if the
/// Hub refuses or cannot be reached.
Folder hub_folder(const HubId& id);

}  // namespace tierline
