#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "compose/variant.h"

// How the items of any importer pass through a branch, or out of the model.
namespace kiln {

template <class Item>
bool is_numbers(const Item& item) {
  return item.is_tensor() || item.is_variant();
}

// Throws an Error for an item that is not numbers.
template <class Item>
Variant numbers_of(const Item& item) {
  return item.is_variant() ? item.variant() : item.tensor();
}

// `tensors_of(item)` gives the tensors in an item that is not numbers.
template <class Item, class TensorsOf>
Variants flatten_items(const std::vector<Item>& items, const TensorsOf& tensors_of) {
  Variants all;
  for (const Item& item : items) {
    if (is_numbers(item)) {
      all.push_back(item.variant());
    } else {
      for (const Value tensor : std::invoke(tensors_of, item)) all.emplace_back(tensor);
    }
  }
  return all;
}

// The inverse, for items like `items`. `holding(item, tensors)` gives one with other tensors.
template <class Item, class TensorsOf, class Holding>
std::vector<Item> unflatten_items(std::vector<Item> items, const Variants& all,
                                  const TensorsOf& tensors_of, const Holding& holding) {
  auto next = all.begin();
  for (Item& item : items) {
    if (is_numbers(item)) {
      item = Item(*next++);
      continue;
    }
    Values tensors = std::invoke(tensors_of, item);
    for (Value& tensor : tensors) tensor = Item(*next++).tensor();
    item = std::invoke(holding, item, tensors);
  }
  return items;
}

// Whether two branches' items can be merged. `are_others_alike` tells for what is not numbers.
template <class Item, class Alike>
bool are_items_alike(const std::vector<Item>& first, const std::vector<Item>& second,
                     const Alike& are_others_alike) {
  return std::ranges::equal(first, second, [&](const Item& x, const Item& y) {
    return is_numbers(x) == is_numbers(y) && (is_numbers(x) || are_others_alike(x, y));
  });
}

}  // namespace kiln
