#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tests/file_test/checks.hpp"
#include "tools/cgc/arrays/bound_graph.hpp"

namespace cgc::test {
namespace {

using arrays::Array;
using format::Scalar;

/// One instance of the graph, driven by a test's directives.
class Run {
public:
    Run(const Program& program, const Device& device, History& history)
        : bound_(program, device, true), history_(history) {
        uint64_t seed = 0;
        for (const format::Parameter& parameter : bound_.parameters()) {
            format::ElementType type = parameter.type;
            if (!type.scalar && type.size % 4 == 0) type.scalar = format::ScalarType::i32;
            Array& array = now_[parameter.name] = Array::zeros(type, program.parameter(parameter.name).shape);
            if (!parameter.value.empty()) array.bytes = parameter.value;
            if (arrays::is_array(parameter.kind)) randomise(parameter.name, ++seed);
        }
        old_ = now_;
    }

    void configure(const Directive& directive) {
        if (directive.word == "tolerance") tolerance_ = std::stod(directive.text);
        if (directive.word == "unordered") unordered_.insert(directive.text);
        if (directive.word == "view") {
            const std::vector<std::string> parts = split(directive.text, " as ");
            if (parts.size() != 2) throw Failure("expected 'view NAME as TYPE'");
            named(parts[0]).type.scalar = scalar_type_named(parts[1]);
            if (arrays::is_array(bound_.parameter(parts[0]).kind)) randomise(parts[0], parts[0].size());
        }
    }

    void step(const Directive& directive) {
        if (directive.word == "set") set(directive.text);
        if (directive.word == "reset") bound_.graph().reset();
        if (directive.word == "refuse") refuse(unquote(directive.text));
        if (directive.word == "launch") launch(directive.text.empty() ? 1 : std::stoi(directive.text));
        if (directive.word == "expect") {
            if (launches_ == 0) launch(1);
            if (set_since_launch_) throw Failure("a 'launch' is missing after the last 'set'");
            expect(directive.text);
        }
    }

    void finish() {
        if (refusal_) throw Failure(*refusal_);
        if (launches_ == 0 && !was_refused_) launch(1);
    }

private:
    Array& named(const std::string& name) {
        if (!now_.contains(name)) throw Failure(fmt::format("the graph has no parameter '{}'", name));
        return now_.at(name);
    }

    void randomise(const std::string& name, uint64_t seed) {
        Array& array = named(name);
        for (size_t index = 0; index < array.value_count(); ++index) {
            seed = seed * 6364136223846793005U + 1442695040888963407U;
            array.set_value(index,
                            Scalar::from_integer(array.value_type(), static_cast<int64_t>(seed >> 33) % 100 + 1));
        }
        bound_.upload(name, array.bytes);
    }

    /// Reads the arrays back, at the present sizes.
    void refresh() {
        for (const format::Parameter& parameter : bound_.parameters()) {
            if (!arrays::is_array(parameter.kind)) continue;
            Array array = bound_.download(parameter.name);
            array.type = named(parameter.name).type;
            named(parameter.name) = std::move(array);
        }
    }

    struct Range {
        std::string name;
        int64_t first;
        int64_t last;
    };

    /// "y", "y[3]", "y[1][2]" or "y[2..5]". A list's member has its own brackets first.
    Range range_of(const std::string& text) {
        size_t open = text.find('[');
        if (now_.contains(text.substr(0, text.find(']') + 1))) open = text.find('[', open + 1);
        const std::string name = trim(text.substr(0, open));
        const auto count = static_cast<int64_t>(named(name).value_count());
        if (name == text) return {name, 0, count};
        const std::string inside = text.substr(open + 1, text.size() - open - 2);
        const auto evaluate = [&](const std::string& formula) {
            return parse_formula(formula, now_, old_)(0).as_integer();
        };
        Range range{name, 0, 0};
        if (const std::vector<std::string> ends = split(inside, ".."); ends.size() == 2) {
            range = {name, evaluate(ends[0]), evaluate(ends[1])};
        } else {
            const std::vector<std::string> indices = split(inside, "][");
            const arrays::Shape shape = value_shape(named(name));
            if (indices.size() != 1 && indices.size() != shape.size()) throw Failure("the wrong number of indices");
            for (size_t at = 0; at < indices.size(); ++at)
                range.first = (at == 0 ? 0 : range.first * shape[at]) + evaluate(indices[at]);
            range.last = range.first + 1;
        }
        if (range.first < 0 || range.first >= range.last || range.last > count)
            throw Failure("the range is outside the array");
        return range;
    }

    void set(const std::string& text) {
        const size_t equals = text.find('=');
        if (equals == std::string::npos) throw Failure("expected 'set NAME = VALUE'");
        refresh();
        const auto [name, first, last] = range_of(trim(text.substr(0, equals)));
        Array array = named(name);
        const Formula formula = parse_formula(text.substr(equals + 1), now_, old_, value_shape(array), first, last);
        for (int64_t index = first; index < last; ++index)
            array.set_value(index, convert(formula(index), array.value_type()));
        set_since_launch_ = true;
        const bool accepted = attempt([&] {
            const format::Parameter& parameter = bound_.parameter(name);
            if (arrays::is_array(parameter.kind)) return bound_.upload(name, array.bytes);
            if (!parameter.type.scalar || parameter.type.lanes > 1) {
                return bound_.graph().set_bytes(name, array.bytes.data(), array.bytes.size());
            }
            const Scalar value = formula(0);
            if (format::is_floating(value.type)) return bound_.graph().set(name, value.as_double());
            bound_.graph().set(name, value.as_integer());
        });
        if (accepted) named(name) = std::move(array);
    }

    /// Keeps a refusal for `refuse` to look at. A fault of the machine or of cgc is never one.
    bool attempt(const std::function<void()>& action) {
        try {
            action();
            return true;
        } catch (const Error& error) {
            if (error.kind() == Error::Kind::machine || refusal_) throw;
            refusal_ = error.what();
            return false;
        }
    }

    void refuse(const std::string& text) {
        if (!refusal_ && attempt([&] { bound_.graph().launch(); })) throw Failure("the launch was accepted");
        if (refusal_->find(text) == std::string::npos) throw Failure("the refusal was: " + *refusal_);
        refusal_.reset();
        was_refused_ = true;
        set_since_launch_ = false;
    }

    void launch(int count) {
        if (refusal_) throw Failure(*refusal_);
        refresh();
        old_ = now_;
        Values before;
        for (const format::Parameter& parameter : bound_.parameters()) {
            if (arrays::is_array(parameter.kind)) before[parameter.name] = bound_.download_whole(parameter.name);
        }
        for (int made = 0; made < count; ++made) bound_.graph().launch();
        refresh();
        bound_.check_margins();
        for (const auto& [name, array] : before) {
            const size_t writable = arrays::is_output(bound_.parameter(name).kind) ? named(name).bytes.size() : 0;
            const Array after = bound_.download_whole(name);
            if (!std::equal(array.bytes.begin() + writable, array.bytes.end(), after.bytes.begin() + writable)) {
                throw Failure(fmt::format("'{}' was written, where it is an input or past its present size", name));
            }
        }
        set_since_launch_ = false;
        if (launches_++ == history_.size()) return history_.push_back(now_);
        for (const auto& [name, expected] : history_[launches_ - 1]) {
            const auto difference = arrays::compare(named(name), expected, tolerance_);
            if (!difference || unordered_.contains(name)) continue;
            throw Failure(fmt::format("{}[{}] is {}, but the first run gave {}; {} values differ", name,
                                      difference->first, arrays::to_text(named(name).value(difference->first)),
                                      arrays::to_text(expected.value(difference->first)), difference->count));
        }
    }

    void expect(const std::string& text) {
        const size_t sign = std::min(text.find("=="), text.find("~="));
        if (sign == std::string::npos) throw Failure("expected '==' or '~='");
        const auto [name, first, last] = range_of(trim(text.substr(0, sign)));
        const Array& found = named(name);
        Array expected = found;
        const Formula formula = parse_formula(text.substr(sign + 2), now_, old_, value_shape(found), first, last);
        for (int64_t index = first; index < last; ++index)
            expected.set_value(index, convert(formula(index), found.value_type()));
        if (const auto difference = arrays::compare(found, expected, text[sign] == '~' ? tolerance_ : 0)) {
            throw Failure(fmt::format("{}[{}] is {}, not {}; {} of {} values differ\n  {}", name, difference->first,
                                      arrays::to_text(found.value(difference->first)),
                                      arrays::to_text(expected.value(difference->first)), difference->count,
                                      last - first, arrays::summary(found)));
        }
    }

    arrays::BoundGraph bound_;
    History& history_;
    Values now_;
    Values old_;
    double tolerance_ = 1e-5;
    std::set<std::string> unordered_;
    size_t launches_ = 0;
    bool set_since_launch_ = false;
    bool was_refused_ = false;
    std::optional<std::string> refusal_;
};

}  // namespace

bool is_step(const Directive& directive) {
    static const std::set<std::string> words = {"set",   "launch", "expect",    "refuse",
                                                "reset", "view",   "tolerance", "unordered"};
    return words.contains(directive.word);
}

void run_steps(const std::vector<Directive>& directives, int level, const Program& program, const Device& device,
               History& history) {
    Run run(program, device, history);
    for (const Directive& directive : directives) blame(directive, [&] { run.configure(directive); });
    for (const Directive& directive : directives) {
        if (directive.applies_at(level)) blame(directive, [&] { run.step(directive); });
    }
    run.finish();
}

void blame(const Directive& directive, const std::function<void()>& check) {
    try {
        check();
    } catch (const std::exception& error) {
        throw Failure(fmt::format("line {}: {} {}: {}", directive.line, directive.word, directive.text, error.what()));
    }
}

}  // namespace cgc::test
