// From a command line to a graph that is ready to launch: what every command shares.
#pragma once

#include <cgc/runtime.hpp>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "tools/cgc/arrays/array_file.hpp"
#include "tools/cgc/arrays/bound_graph.hpp"
#include "tools/cgc/options.hpp"

namespace cgc::command {

/// The device that --device names. By default the GPU, or with a line saying so the CPU.
Device choose_device(const Options& options);

/// Throws if `path` is one of the graph's own files.
void refuse_to_overwrite(const std::string& path, const std::vector<std::string>& sources);

/// What an input array that the command line doesn't name holds.
enum class UnnamedInputs { refused, random };

class Job {
public:
    /// Sorts NAME=VALUE by the graph's signature, opens the input files and takes sizes from their shapes.
    explicit Job(const Options& options);

    /// Whether FILE is a .cgb file.
    bool is_compiled() const { return loaded_.has_value(); }
    /// What to ask of the compiler; a command may change it.
    format::Request& request() { return request_; }
    std::string& schedule() { return schedule_; }

    /// Compiles, by default for the GPU present, and prints the warnings. Of a .cgb file, gives its image.
    format::Compilation compile();
    /// Makes the request one for running on `device`.
    void aim_at(const Device& device);
    /// Both of those.
    Program program_for(const Device& device);

    /// An instance with its sizes, scalars, arrays and externs. Every instance of a job gets the same data.
    arrays::BoundGraph instantiate(const Program& program, const Device& device, UnnamedInputs unnamed);
    /// An instance of another plan, on the arrays of `data`.
    Graph instantiate_on(arrays::BoundGraph& data, const Program& program) const;
    /// Gives the `inout` arrays their first contents again.
    void restore(arrays::BoundGraph& graph) const;

    /// Makes the folder of -o, and throws if an output could not be written, so that a long run isn't wasted.
    void prepare_outputs(arrays::BoundGraph& graph) const;
    /// Writes the files that NAME=FILE and -o ask for, and prints a summary of each output.
    void deliver_outputs(arrays::BoundGraph& graph) const;

private:
    void sort_values(const std::vector<format::DeclaredParameter>& signature);
    void infer_sizes(const std::vector<format::DeclaredParameter>& signature);
    std::optional<arrays::Array> first_contents(arrays::BoundGraph& graph, const format::Parameter& array,
                                                UnnamedInputs unnamed);
    std::vector<std::string> output_paths(const std::string& name) const;

    const Options& options_;
    format::Request request_;
    std::string schedule_;
    std::optional<Program> loaded_;
    std::map<std::string, arrays::ArrayFile> input_files_;
    std::map<std::string, std::string> output_files_;
    std::map<std::string, arrays::Array> contents_;
    std::set<std::string> printed_warnings_;
};

}  // namespace cgc::command
