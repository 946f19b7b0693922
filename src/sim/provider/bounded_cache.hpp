#pragma once

#include <cstddef>
#include <list>
#include <unordered_map>
#include <utility>

namespace loopcurb::sim {

/// A map that evicts the least recently written entries when the total weight would exceed `max_weight`.
template <class Key, class Value>
class BoundedCache {
 public:
  explicit BoundedCache(std::size_t max_weight) : max_weight_(max_weight) {}

  Value* find(const Key& key) {
    const auto found = index_.find(key);
    return found == index_.end() ? nullptr : &found->second->value;
  }

  void put(const Key& key, Value value, std::size_t weight = 1) {
    erase(key);
    while (!entries_.empty() && weight_ + weight > max_weight_) erase(entries_.front().key);
    index_[key] = entries_.insert(entries_.end(), {key, std::move(value), weight});
    weight_ += weight;
  }

  void erase(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return;
    const auto entry = found->second;
    index_.erase(found);
    weight_ -= entry->weight;
    entries_.erase(entry);
  }

 private:
  struct Entry {
    Key key;
    Value value;
    std::size_t weight;
  };

  std::size_t max_weight_;
  std::size_t weight_ = 0;
  std::list<Entry> entries_;
  std::unordered_map<Key, typename std::list<Entry>::iterator> index_;
};

}  // namespace loopcurb::sim
