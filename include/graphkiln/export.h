#pragma once

#define GRAPHKILN_API __attribute__((visibility("default")))
