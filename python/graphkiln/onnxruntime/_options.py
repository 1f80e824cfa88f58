"""Settings of sessions and runs.

Those of ONNX Runtime's own optimiser, memory and log are kept, so that code which sets them runs.
"""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field

from graphkiln._core import StopFlag
from graphkiln.onnxruntime._errors import MissingEntry, refusal
from graphkiln.onnxruntime._providers import OrtEpDevice, Settings, get_available_providers
from graphkiln.onnxruntime._value import OrtValue


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtExecutionProviderDevicePolicy(enum.IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


@dataclass(slots=True, kw_only=True, eq=False)
class _Settings:
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise MissingEntry(f'there is no configuration entry "{key}"')
        return self._entries[key]


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions(_Settings):
    intra_op_num_threads: int = 0  # 0 leaves the choice to graphkiln.
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""

    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _sizes_by_name: dict[str, int] = field(default_factory=dict, init=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, init=False)
    _initializers: dict[str, OrtValue] = field(default_factory=dict, init=False)
    _providers: list[tuple[str, Settings]] = field(default_factory=list, init=False)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._sizes_by_denotation[denotation.lower()] = size

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        self._initializers[name] = value

    def add_external_initializers(
        self, names: Sequence[str], values: Sequence[OrtValue], /
    ) -> None:
        self._initializers.update(zip(names, values, strict=True))

    def add_provider(self, name: str, settings: Settings, /) -> None:
        self._providers.append((name, settings))

    def add_provider_for_devices(
        self, devices: Sequence[OrtEpDevice], settings: Settings, /
    ) -> None:
        for each in devices:
            self.add_provider(each.ep_name, {**settings, "device_id": each.device.device_id})

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy, /) -> None:
        if policy.name in ("PREFER_GPU", "MAX_PERFORMANCE"):
            self.add_provider(get_available_providers()[0], {})

    def has_providers(self) -> bool:
        return bool(self._providers)

    set_load_cancellation_flag = refusal("way to cancel a compilation")
    set_provider_selection_policy_delegate = refusal("delegate for choosing providers")
    set_ep_context_data_read_func = clear_ep_context_data_read_func = refusal("EPContext models")
    register_custom_ops_library = refusal("way to load ONNX Runtime's custom operators")
    add_external_initializers_from_files_in_memory = refusal("way to read data files from memory")


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions(_Settings):
    only_execute_path_to_fetches: bool = False
    _stop: StopFlag = field(default_factory=StopFlag, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """Set it, from any thread, to end the runs that were given these options."""
        return self._stop.is_raised

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop.is_raised = bool(value)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return self._entry(key)

    add_active_adapter = refusal("LoRA adapters")
