// A pipeline as a CUDA programmer would wire it by hand: its launches, in stream order, each with its exact edges.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

inline void check(cudaError_t error) {
    if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

/// How the last kernel of a loop's body says whether to go round again: to a WHILE node, or to the host.
struct Condition {
    cudaGraphConditionalHandle handle = 0;
    int* host_flag = nullptr;
};

struct Step {
    cudaKernelNodeParams kernel{};
    std::vector<int> after;
    std::shared_ptr<void> arguments;
    std::vector<void*> pointers;
};

struct Shape {
    dim3 grid;
    dim3 block;
    unsigned shared_bytes = 0;
};

class Steps {
public:
    static constexpr int none = -1;

    /// Returns the step's number, for later steps' `after`.
    template <class... Parameters, class... Arguments>
    int add(std::vector<int> after, void (*kernel)(Parameters...), Shape shape, Arguments... arguments) {
        auto values = std::make_shared<std::tuple<Parameters...>>(arguments...);
        Step& step = list.emplace_back();
        std::erase(after, none);
        step.after = after;
        step.arguments = values;
        step.pointers = std::apply([](auto&... value) { return std::vector<void*>{&value...}; }, *values);
        step.kernel = {reinterpret_cast<void*>(kernel), shape.grid, shape.block, shape.shared_bytes,
                       step.pointers.data()};
        return last();
    }

    /// After the step before it.
    template <class Kernel, class... Arguments>
    int then(Kernel kernel, Shape shape, Arguments... arguments) {
        return add({last()}, kernel, shape, arguments...);
    }

    int last() const { return static_cast<int>(list.size()) - 1; }

    std::vector<Step> list;
};

struct Plan {
    /// Sizes, and the addresses of arrays.
    std::map<std::string, int64_t> values;
    Condition condition;
    Steps head;
    /// A do-while loop that follows the head, if it has steps.
    Steps body;
    std::vector<std::shared_ptr<void>> memory;

    int size(const char* name) const { return static_cast<int>(values.at(name)); }
    template <class T = float>
    T* array(const char* name) const {
        return reinterpret_cast<T*>(values.at(name));
    }
    template <class T = float>
    T* temporary(size_t count) {
        void* data = nullptr;
        check(cudaMalloc(&data, count * sizeof(T)));
        memory.emplace_back(data, cudaFree);
        return static_cast<T*>(data);
    }
};

bool pipeline_loops(const std::string& pipeline);
void wire(const std::string& pipeline, Plan& plan);
