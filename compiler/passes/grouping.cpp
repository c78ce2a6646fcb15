#include "compiler/passes/grouping.hpp"

#include <set>
#include <utility>

#include "compiler/ir/order.hpp"

namespace cgc::passes {
namespace {

constexpr size_t siblings_considered = 16;

class Gatherer {
public:
    Gatherer(std::vector<ir::Node>& nodes, const GroupingRules& rules) : nodes_(nodes), rules_(rules) {}

    std::vector<Members> run() {
        ir::History history;
        for (uint32_t node = 0; node < nodes_.size(); ++node) {
            group_of_.push_back(node);
            groups_.push_back({{node}});
            std::set<uint32_t> before;
            for (const uint32_t earlier : history.add(node, nodes_[node].effects)) {
                before.insert(group_of_[earlier]);
                groups_[group_of_[earlier]].followers.push_back(node);
            }
            if (!rules_.may_join(node)) continue;
            place(node, before);
            if (group_of_[node] == node) open_.push_back(node);
        }
        std::vector<Members> result;
        for (Group& group : groups_) {
            if (!group.members.empty()) result.push_back(std::move(group.members));
        }
        return result;
    }

private:
    struct Group {
        Members members;
        std::vector<uint32_t> followers;
    };

    std::string why_apart(uint32_t first, uint32_t second) const {
        return rules_.why_apart(groups_[first].members, groups_[second].members);
    }

    /// A node can move up as far as the last group that it depends on.
    void place(uint32_t node, const std::set<uint32_t>& before) {
        const uint32_t last = before.empty() ? 0 : *before.rbegin();
        if (!before.empty()) {
            std::string why = why_apart(last, node);
            if (why.empty()) return join_producers(node, before);
            if (nodes_[node].why_apart.empty()) nodes_[node].why_apart = std::move(why);
        }
        for (size_t i = 0; i < std::min(siblings_considered, open_.size()); ++i) {
            const uint32_t sibling = open_[open_.size() - 1 - i];
            if (!before.empty() && sibling <= last) break;
            if (rules_.suits_sibling(groups_[sibling].members, node) && why_apart(sibling, node).empty())
                return merge(node, sibling);
        }
    }

    /// Its other producers can then move down to it, if nothing in between needs them.
    void join_producers(uint32_t node, const std::set<uint32_t>& before) {
        const uint32_t last = *before.rbegin();
        merge(node, last);
        for (const uint32_t other : before) {
            const auto stays_after = [&](uint32_t follower) {
                return group_of_[follower] >= last || group_of_[follower] == other;
            };
            if (other != last && why_apart(other, last).empty() &&
                std::ranges::all_of(groups_[other].followers, stays_after))
                merge(other, last);
        }
    }

    void merge(uint32_t from, uint32_t into) {
        const Group moved = std::exchange(groups_[from], {});
        Group& group = groups_[into];
        for (const uint32_t member : moved.members) group_of_[member] = into;
        group.members.insert(group.members.end(), moved.members.begin(), moved.members.end());
        group.followers.insert(group.followers.end(), moved.followers.begin(), moved.followers.end());
        std::ranges::sort(group.members);
    }

    std::vector<ir::Node>& nodes_;
    const GroupingRules& rules_;
    std::vector<Group> groups_;  ///< At the position of the node that started each.
    std::vector<uint32_t> group_of_;
    std::vector<uint32_t> open_;
};

}  // namespace

std::vector<Members> gather(std::vector<ir::Node>& nodes, const GroupingRules& rules) {
    return Gatherer(nodes, rules).run();
}

}  // namespace cgc::passes
