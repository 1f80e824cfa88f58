#include "driver/protobuf_kind.h"

#include <map>
#include <optional>
#include <protozero/pbf_reader.hpp>

namespace kiln::driver {
namespace {

constexpr uint32_t kLastTellingField = 7;

// The first fields of a message, without its schema.
struct Outline {
  bool has_version = false;                    // field 1 is a number
  std::map<uint32_t, std::string_view> parts;  // the first value of each that has a length
};

// Nothing, unless all of `bytes` is a message.
std::optional<Outline> outline_of(std::string_view bytes) try {
  using Wire = protozero::pbf_wire_type;
  Outline outline;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    if (reader.wire_type() == Wire::length_delimited && reader.tag() <= kLastTellingField) {
      const uint32_t field = reader.tag();
      const protozero::data_view part = reader.get_view();
      outline.parts.try_emplace(field, part.data(), part.size());
    } else {
      outline.has_version |= reader.tag() == 1 && reader.wire_type() == Wire::varint;
      reader.skip();
    }
  }
  return outline;
} catch (const protozero::exception&) {
  return std::nullopt;
}

// Whether `field` is a message that has a part `inner`.
bool has_nested(const Outline& outline, uint32_t field, uint32_t inner) {
  const auto part = outline.parts.find(field);
  const auto nested = part != outline.parts.end() ? outline_of(part->second) : std::nullopt;
  return nested && nested->parts.contains(inner);
}

// The fields that tell them apart:
//   ModelProto    1 ir_version, 7 graph
//   GraphDef      1 node {1 name}
//   MetaGraphDef  1 meta_info_def, 2 graph_def {1 node}
//   SavedModel    1 saved_model_schema_version, 2 meta_graphs {2 graph_def}
ProtobufKind kind_by_fields(const Outline& outline) {
  if (outline.has_version && outline.parts.contains(7)) return ProtobufKind::Onnx;
  if (has_nested(outline, 1, 1)) return ProtobufKind::GraphDef;
  if (outline.parts.contains(1))
    return has_nested(outline, 2, 1) ? ProtobufKind::MetaGraph : ProtobufKind::Unknown;
  return has_nested(outline, 2, 2) ? ProtobufKind::SavedModel : ProtobufKind::Unknown;
}

// The first byte of the message that follows a tag and a length at the start of `bytes`.
char first_inner_byte(std::string_view bytes) {
  size_t last = 1;  // of the length
  while (last < bytes.size() && (bytes[last] & 0x80) != 0) ++last;
  return last + 1 < bytes.size() ? bytes[last + 1] : '\0';
}

ProtobufKind kind_by_start(std::string_view bytes) {
  constexpr char kNumberTag = '\x08', kPartTag = '\x0a';  // of field 1
  if (bytes.starts_with(kPartTag) && first_inner_byte(bytes) == kPartTag)
    return ProtobufKind::GraphDef;
  if (bytes.starts_with("\x08\x01\x12") && first_inner_byte(bytes.substr(2)) == kPartTag)
    return ProtobufKind::SavedModel;
  return bytes.starts_with(kNumberTag) ? ProtobufKind::Onnx : ProtobufKind::Unknown;
}

}  // namespace

ProtobufKind protobuf_kind(std::string_view bytes) {
  const std::optional<Outline> outline = outline_of(bytes);
  const ProtobufKind kind = outline ? kind_by_fields(*outline) : ProtobufKind::Unknown;
  return kind != ProtobufKind::Unknown ? kind : kind_by_start(bytes);
}

}  // namespace kiln::driver
