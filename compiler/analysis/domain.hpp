// Numbers a launch's threads as elements.
//
//     if (x < w && y < h) a[y * pitch + x] = 0;
//
// The store makes x the lower *digit* of an element's number, with the *extent* w and the *radix* `pitch`; y is the
// last, with the extent h. The elements whose x is from w up to `pitch` are *gaps*, which have no thread.
#pragma once

#include "compiler/analysis/pitches.hpp"

namespace cgc::analysis {

/// Where in its buffer a store goes, in the atoms of the evaluator for its place.
struct Store {
    Evaluator* place = nullptr;
    Linear offset;
};

/// Whether threads will be started for all the elements in a line, or only for those in the box of their digits.
enum class Numbering { line, box };

/// `effects` holds an evaluator for each place where a thread may have an effect. Empty if there may be too many
/// threads to number.
std::optional<Domain> find_domain(Binding& binding, const std::vector<Evaluator*>& effects,
                                  const std::vector<Store>& stores, Numbering numbering);

/// The digit, in the thread's indices.
Linear form_of(const Binding& binding, const Domain::Digit& digit);

/// The same threads in the same order, with each radix equal to its extent.
Domain close_gaps(Binding& binding, const Domain& domain);

/// Assumes that the thread is one of the domain's elements, and gives its number.
Owner enter(Evaluator& evaluator, const Binding& binding, const Domain& domain);

/// Whether every element has a thread.
bool is_dense(const Domain& domain);

/// For a launch whose kernel is one grid-stride loop, the launch that makes each trip in a thread of its own.
/// It does the same only if the trips don't depend on each other, and if the first grid isn't empty.
std::optional<ir::Launch> one_trip_per_thread(Binding& binding);

/// Whether one i64 is certainly no less than another, such as a grid's threads and a count of elements, or that
/// other isn't positive.
bool covers(Binding& binding, ir::Expr available, ir::Expr needed);

/// The launch's threads along an axis.
ir::Expr threads_along(const Binding& binding, int axis);

}  // namespace cgc::analysis
