// TensorFlow's V2 checkpoints: the files PREFIX.index and PREFIX.data-*. To save and restore the
// variables of a graph, see Session.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/tensor.h"

namespace stepscope {

/// It may be read from several threads at once. Everything throws Error, which names the tensor at
/// fault if there is one.
class STEPSCOPE_API CheckpointReader {
 public:
  struct Entry {
    std::string name;
    DType dtype;  ///< It may be one that cannot be read.
    Shape shape;
  };

  /// `path` is a prefix or its index file. It may also be a SavedModel's directory, or one whose
  /// file `checkpoint` names the latest.
  explicit CheckpointReader(const std::string& path);
  CheckpointReader(CheckpointReader&& other) noexcept;
  CheckpointReader& operator=(CheckpointReader&& other) noexcept;
  ~CheckpointReader();

  [[nodiscard]] const std::string& prefix() const;

  /// By name.
  [[nodiscard]] std::vector<Entry> entries() const;

  /// Throws Error unless the files have room for all of it.
  [[nodiscard]] Entry Find(const std::string& name) const;

  /// Both check the tensor's checksum. `tensor` must be of the entry's type and shape.
  [[nodiscard]] Tensor Read(const std::string& name) const;
  void ReadInto(const std::string& name, Tensor& tensor) const;

 private:
  class Files;
  std::unique_ptr<Files> files_;
};

/// Writes a checkpoint, and names it as the latest in the file `checkpoint` beside it. Whenever the
/// process or the machine stops, `prefix` is the whole of either the old one or the new one.
/// Creates the directory if need be. Throws Error.
STEPSCOPE_API void WriteCheckpoint(const std::string& prefix,
                                   const std::map<std::string, Tensor>& tensors);

}  // namespace stepscope
