#include "ops/random_stream.h"

#include "base/format.h"

namespace kiln {

std::shared_ptr<RandomStream> RandomStreams::of(std::string_view node) const {
  std::shared_ptr<RandomStream>& stream = (*streams_)[path_ + std::string(node)];
  if (!stream) stream = std::make_shared<RandomStream>();
  return stream;
}

RandomStreams RandomStreams::inside(std::string_view node, std::string_view body) const {
  RandomStreams inner = *this;
  inner.path_ += format("{}({})/", node, body);
  return inner;
}

void RandomStreams::rewind() {
  for (const auto& [path, stream] : *streams_) stream->rewind();
}

}  // namespace kiln
