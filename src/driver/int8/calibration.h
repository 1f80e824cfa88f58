#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

// All that makes a model an int8 one. It is lasting data: see docs/saved-models.md.
namespace kiln::driver {

// A real number is (q - zero_point) * scale.
struct Int8Encoding {
  float scale = 1;
  uint8_t zero_point = 0;
};

struct LayerCalibration {
  bool is_int8 = false;
  Int8Encoding input;
  double error = 0;  // of its own result in int8, given an exact input
};

struct Calibration {
  std::map<std::string, LayerCalibration> layers;  // by the source's name for the result
  double error = 0;                                // of the model's outputs
  std::string note;                                // for the user; it is not saved
};

std::string encode(const Calibration& calibration);
Calibration decode_calibration(std::string_view bytes);

}  // namespace kiln::driver
