#include "driver/int8/calibration.h"

#include <cmath>
#include <protozero/pbf_writer.hpp>

#include "driver/saved_model.h"
#include "import/common/message.h"

namespace kiln::driver {
namespace {

// The numbers of the fields can never change.
enum : uint8_t { kLayer = 1, kModelError = 2 };
enum : uint8_t { kName = 1, kIsInt8 = 2, kScale = 3, kZeroPoint = 4, kError = 5 };  // of a layer

std::pair<std::string, LayerCalibration> decode_layer(std::string_view bytes) {
  std::string name;
  LayerCalibration layer;
  int64_t zero_point = 0;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kName: name = m.bytes(); break;
      case kIsInt8: layer.is_int8 = m.number() != 0; break;
      case kScale: layer.input.scale = m.number<float>(); break;
      case kZeroPoint: zero_point = m.number(); break;
      case kError: layer.error = m.number<double>(); break;
      default: refuse_newer_field(m.field(), "a layer's calibration");
    }
  }
  layer.input.zero_point = static_cast<uint8_t>(zero_point);
  const float scale = layer.input.scale;
  if (!std::isfinite(scale) || scale <= 0 || layer.input.zero_point != zero_point) {
    fail("the file is damaged: layer \"{}\" has scale {} and zero point {}; save it again", name,
         scale, zero_point);
  }
  return {name, layer};
}

}  // namespace

std::string encode(const Calibration& calibration) {
  std::string bytes;
  protozero::pbf_writer message(bytes);
  for (const auto& [name, layer] : calibration.layers) {
    protozero::pbf_writer entry(message, kLayer);
    entry.add_string(kName, name);
    entry.add_bool(kIsInt8, layer.is_int8);
    entry.add_float(kScale, layer.input.scale);
    entry.add_uint32(kZeroPoint, layer.input.zero_point);
    entry.add_double(kError, layer.error);
  }
  message.add_double(kModelError, calibration.error);
  return bytes;
}

Calibration decode_calibration(std::string_view bytes) {
  Calibration calibration;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kLayer: calibration.layers.insert(decode_layer(m.bytes())); break;
      case kModelError: calibration.error = m.number<double>(); break;
      default: refuse_newer_field(m.field(), "the calibration");
    }
  }
  return calibration;
}

}  // namespace kiln::driver
