// The Spirit X3 parsers that the grammar is written in. They match tokens and have no attributes: the tree grows in
// the TreeBuilder, which keeps the grammar quick to compile.
#pragma once

#include <boost/spirit/home/x3/core.hpp>
#include <boost/spirit/home/x3/directive/expect.hpp>
#include <boost/spirit/home/x3/directive/with.hpp>
#include <boost/spirit/home/x3/nonterminal.hpp>
#include <boost/spirit/home/x3/operator.hpp>

#include "grammar/tree_builder.hpp"

namespace cgc::syntax {

namespace x3 = boost::spirit::x3;

template <class Context>
TreeBuilder& builder_of(const Context& context) {
    return x3::get<TreeBuilder>(context).get();
}

/// Matches what a function accepts. The function returns the end of the match, or null.
struct Terminal : x3::parser<Terminal> {
    using attribute_type = x3::unused_type;
    static constexpr bool has_attribute = false;
    using Match = Cursor (*)(TreeBuilder&, Cursor, std::string_view);

    constexpr Terminal(std::string_view name, Match match, bool is_literal = false)
        : name(name), match(match), is_literal(is_literal) {}

    template <class Context, class RuleContext, class Attribute>
    bool parse(Cursor& first, Cursor last, const Context& context, RuleContext&, Attribute&) const {
        const Cursor end = first == last ? nullptr : match(builder_of(context), first, name);
        if (end) first = end;
        return end != nullptr;
    }

    std::string_view name;
    Match match;
    bool is_literal;
};

constexpr Terminal operator""_t(const char* text, size_t size) {
    const auto match = [](TreeBuilder& builder, Cursor at, std::string_view wanted) {
        return builder.text(at) == wanted ? at + 1 : nullptr;
    };
    return {{text, size}, match, true};
}

enum class Action { make_node, adopt_previous, nest, recover };

/// Does something around a match of its subject.
template <Action action, class Subject>
struct Directive : x3::parser<Directive<action, Subject>> {
    using attribute_type = x3::unused_type;
    static constexpr bool has_attribute = false;

    constexpr Directive(const Subject& subject, Kind kind) : subject(subject), kind(kind) {}

    template <class Context, class RuleContext, class Attribute>
    bool parse(Cursor& first, Cursor last, const Context& context, RuleContext& rule, Attribute&) const {
        TreeBuilder& builder = builder_of(context);
        const Cursor start = first;
        const auto match = [&] { return subject.parse(first, last, context, rule, x3::unused); };
        if constexpr (action == Action::nest) {
            builder.descend(first);
            const bool matched = match();
            builder.ascend();
            return matched;
        } else if constexpr (action == Action::recover) {
            if (first == last) return false;
            const TreeBuilder::Checkpoint checkpoint = builder.checkpoint();
            try {
                return match();
            } catch (const x3::expectation_failure<Cursor>& failure) {
                first = builder.recover(checkpoint, start, failure.where(), failure.which());
                return true;
            }
        } else {
            builder.open();
            const bool matched = match();
            if (matched) builder.close(kind, start, first, action == Action::adopt_previous);
            if (!matched) builder.abandon();
            return matched;
        }
    }

    Subject subject;
    Kind kind;
};

template <Action action>
struct DirectiveMaker {
    Kind kind = Kind::file;

    template <class Subject>
    constexpr Directive<action, Subject> operator[](const Subject& subject) const {
        return {subject, kind};
    }
};

/// `node(kind)[p]` makes a node of what `p` matches, with the nodes that `p` makes as its children.
constexpr DirectiveMaker<Action::make_node> node(Kind kind) { return {kind}; }
/// Like `node`, but the node before it becomes the first child.
constexpr DirectiveMaker<Action::adopt_previous> suffix(Kind kind) { return {kind}; }
/// Counts towards the nesting limit.
constexpr DirectiveMaker<Action::nest> nested;
/// Reports an error within its subject, and skips the rest of that construct.
constexpr DirectiveMaker<Action::recover> recovering;

}  // namespace cgc::syntax

namespace boost::spirit::x3 {

template <>
struct get_info<cgc::syntax::Terminal> {
    using result_type = std::string;
    std::string operator()(const cgc::syntax::Terminal& terminal) const {
        const std::string name(terminal.name);
        return terminal.is_literal ? "'" + name + "'" : name;
    }
};

template <cgc::syntax::Action action, class Subject>
struct get_info<cgc::syntax::Directive<action, Subject>> {
    using result_type = std::string;
    std::string operator()(const cgc::syntax::Directive<action, Subject>& directive) const {
        return what(directive.subject);
    }
};

/// What is expected of a sequence is its first part.
template <class Left, class Right>
struct get_info<sequence<Left, Right>> {
    using result_type = std::string;
    std::string operator()(const sequence<Left, Right>& both) const { return what(both.left); }
};

}  // namespace boost::spirit::x3
