// Chooses the variant for a GPU, and loads its modules.
#pragma once

#include <cgc/device.hpp>
#include <span>
#include <vector>

#include "runtime/format/image.hpp"
#include "runtime/gpu/driver.hpp"

namespace cgc::gpu {

/// The newest cubin that runs on the GPU, else the newest PTX. Throws Error, saying what to do, if there is neither.
const format::Variant& choose_variant(const format::Image& image, const DeviceInfo& gpu);

int function_attribute(CUfunction function, CUfunction_attribute attribute);

/// One instance's copy of a variant's code and variables.
class Code {
public:
    Code(const format::Variant& variant, const std::string& graph_name);

    /// The node's kernel, set up for the node's shared memory and cluster.
    CUfunction function(const format::Node& node);
    CUdeviceptr variable(uint32_t index) const;

private:
    const format::Variant& variant_;
    std::vector<Owned<CUmodule>> modules_;
    std::vector<CUfunction> functions_;
    std::vector<CUdeviceptr> variables_;
};

}  // namespace cgc::gpu
