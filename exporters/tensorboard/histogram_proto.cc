#include <cstdint>
#include <string>
#include <vector>

#include <protozero/pbf_writer.hpp>

#include "proto/event_fields.h"
#include "stepscope/metric_export.h"

namespace stepscope {

std::string ToHistogramProto(const Histogram& histogram) {
  namespace fields = internal::proto::tf_event;
  std::string bytes;
  protozero::pbf_writer message(bytes);
  const auto add = [&message](std::uint32_t field, double value) {
    if (value != 0) message.add_double(field, value);  // as protobuf itself writes it
  };
  add(fields::Histogram::kMin, histogram.min);
  add(fields::Histogram::kMax, histogram.max);
  add(fields::Histogram::kNum, static_cast<double>(histogram.num));
  add(fields::Histogram::kSum, histogram.sum);
  add(fields::Histogram::kSumSquares, histogram.sum_squares);
  message.add_packed_double(fields::Histogram::kBucketLimit, histogram.bucket_limit.begin(),
                            histogram.bucket_limit.end());
  std::vector<double> counts;
  counts.reserve(histogram.bucket.size());
  for (const std::uint64_t count : histogram.bucket) counts.push_back(static_cast<double>(count));
  message.add_packed_double(fields::Histogram::kBucket, counts.begin(), counts.end());
  return bytes;
}

}  // namespace stepscope
