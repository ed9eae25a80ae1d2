// The files that add to a profile. Each function throws Error and changes nothing, or succeeds.
// `source` is null for a profile that has no graph behind it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/graph_source.h"
#include "model/profile.h"

namespace stepscope::internal::model {

void AddRunMetadata(std::int64_t step, std::string_view bytes, Profile& profile,
                    GraphSource* source);
void AddOpLog(std::string_view bytes, Profile& profile, GraphSource* source);

/// Tells a ProfileProto from a GraphDef.
bool LooksLikeProfile(std::string_view bytes);

/// `profile` must be empty, and is left half made by an Error.
void ReadProfile(std::string_view bytes, Profile& profile);
std::string WriteProfile(const Profile& profile);

}  // namespace stepscope::internal::model
