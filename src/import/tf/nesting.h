#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "import/tf/proto.h"

namespace kiln::tf {

// The branches and loops that a graph spells out with Switch, Merge, Enter and Exit nodes.
//
// A context is the top level, one branch of a conditional, or the frame of a loop. A Switch or an
// Enter stands outside the context that its outputs open. A conditional's Merge and a loop's Exit
// stand outside the context that they close, and are its results.
class Nesting {
 public:
  enum class Role : uint8_t { Plain, BranchResult, LoopVariable, LoopResult };

  struct Context {
    int parent = -1;
    // For a branch: the predicate or the index, and the value of it that takes the branch.
    proto::Endpoint selector = {-1, 0};
    int branch = -1;
  };

  static constexpr int kTop = 0;

  // `nodes` is a schedule, for which `given` have values.
  Nesting(const proto::Graph& graph, const std::vector<int>& nodes, const proto::Endpoints& given);

  const Context& context(int id) const { return contexts_[id]; }
  int context_of(int node) const { return places_[node].context; }
  int context_of(proto::Endpoint output) const;
  Role role_of(int node) const { return places_[node].role; }
  // Results of one conditional or loop are neighbours in the order, and have the same group.
  int group_of(int node) const { return places_[node].group; }

  // The nodes that stand directly in `context`, in an order in which to import them.
  std::vector<int> top_nodes() const;
  // The same, of those that `roots` need. Unless `repeats`, this is for one iteration of a loop.
  std::vector<int> needed(int context, std::vector<int> roots, bool repeats = false) const;

  proto::Endpoint source_of(proto::Endpoint output) const;  // skips Identity nodes
  bool is_back_edge(proto::Endpoint input) const;

 private:
  struct Place {
    int context = kTop;
    int opens = -1;  // the frame of an Enter, or the first branch of a Switch
    int closes = -1;
    Role role = Role::Plain;
    int group = -1;
    int position = -1;  // in order_
  };

  std::vector<int> predecessors(int node) const;
  bool encloses(int outer, int inner) const;
  int innermost(int first, int second) const;
  int context_of_inputs(const proto::Node& node) const;
  int add_context(const Context& context);
  int frame(const proto::Node& enter, int parent);
  int branches(const proto::Node& node, int parent);
  void place(int index);
  void place_merge(const proto::Node& node, Place& place) const;
  void order(const std::vector<int>& nodes);

  const proto::Graph& graph_;
  std::set<proto::Endpoint> given_;
  std::vector<Context> contexts_ = {Context{}};
  std::map<std::string, int> frames_;
  std::map<std::tuple<int, proto::Endpoint, int>, int> conditionals_;
  std::vector<Place> places_;
  std::vector<int> order_;
};

// How many ways a node sends its input: 0 unless it is a kind of Switch.
int branch_count(const proto::Node& node);

}  // namespace kiln::tf
