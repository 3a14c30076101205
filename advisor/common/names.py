"""Names and marks that mean the same in every format."""

import re

RUNNER_FILE = re.compile(r"(?:^|/)advisor/(?:runner|actions)/")  # wrappers in the stacks that `advisor run` records
STEP_MARK = "ProfilerStep"  # the range that torch.profiler puts around each step
OPTIMIZER_STEP = "Optimizer.step"
BACKWARD_NODE = "autograd::engine::evaluate_function"
LOADER = re.compile(
    r"enumerate\(DataLoader\)|(?i:data_?load|next_(?:train_)?batch|get_(?:train_)?batch|load_batch|IteratorGetNext)"
)
COMPILE = re.compile(r"dynamo_timed|compile_inner|backend_compile|entire_frame_compile|^compile_fx")
DRIVER_ALLOCATION = re.compile(r"(?i)^(?!.*(?:async|frompool))")  # driver work, which the profiler does not inflate
FREES = re.compile("(?i)free|release|unmap|unregister")  # among the calls to an allocator
DEVICE_SYNC = re.compile(r"DeviceSync|CtxSync|ThreadSync")
# A Markdown report, by its title and the source line that ends its first screen. Earlier releases had fixed titles.
REPORT = re.compile(
    r"\s*# (?:(?:Performance advice|Memory advice|Before and after): |.{0,16000}?\nSource: [^\n]* · advisor\r?\n)",
    re.DOTALL,
)
HOST_CODE = "host code between GPU calls"  # our name for what a profile does not name
