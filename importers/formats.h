// One reader for each format. Each adds the file's events to an Assembler, and says how to finish
// it.
#pragma once

#include "base/wire_field.h"
#include "importers/assembler.h"
#include "importers/source.h"

namespace stepscope::internal::importers {

using base::WireField;

/// Reads one file, or standard input ("-"), in whichever format its first bytes show.
ImportedTrace ReadTraceFile(const std::string& path, const ReadOptions& options);

/// See Assembler::Finish().
struct FileClock {
  WideTime origin_ns = 0;
  bool states_start = false;
};

FileClock ReadXSpace(const WireField& root, Assembler& out);
FileClock ReadTraceProto(const WireField& root, Assembler& out);
FileClock ReadRunMetadata(const WireField& root, Assembler& out);
FileClock ReadStepStats(const WireField& root, Assembler& out);

/// This one finishes the trace itself, as what a file says of devices applies only once they are
/// found.
ImportedTrace ReadChromeJson(Input& input, const ReadOptions& options);

}  // namespace stepscope::internal::importers
