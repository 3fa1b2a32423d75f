# SPDX-License-Identifier: MIT
"""How each engine is started on two nodes, and asked. None of it knows of Twinrail."""

import json
import urllib.request
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import models

HEAD, PORT = "127.0.0.1", 8000


def fetch(path: str, body: object = None, headers: dict[str, str] | None = None) -> Any:
    data = json.dumps(body).encode() if body else None
    headers = {"Content-Type": "application/json"} | (headers or {})
    request = urllib.request.Request(f"http://{HEAD}:{PORT}{path}", data, headers)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(request, timeout=120) as reply:
        return json.loads(reply.read() or "null")


class Engine(ABC):
    programs: tuple[str, ...]
    write_model = staticmethod(models.write)

    def __init__(self, model: Path, layout: str, graphs: bool) -> None:
        self.model, self.layout, self.graphs = model, layout, graphs

    def load_format(self) -> str:
        return "auto" if (self.model / "model.safetensors").exists() else "dummy"

    @abstractmethod
    def command(self, node: int) -> list[str]: ...

    @abstractmethod
    def variables(self, node: int, cache: Path) -> dict[str, str]: ...

    @abstractmethod
    def complete(self, prompt: list[int], count: int) -> tuple[list[int], list[float]]:
        """The tokens, and their log-probabilities."""


class Vllm(Engine):
    programs: tuple[str, ...] = ("vllm",)
    layouts: ClassVar = {
        "tensor": "--tensor-parallel-size 2",
        "pipeline": "--pipeline-parallel-size 2",
        "expert": "--tensor-parallel-size 2 --enable-expert-parallel",
        "data": "--data-parallel-size 2 --data-parallel-size-local 1 --enable-expert-parallel",
    }

    def serve(self) -> list[str]:
        # Kernels that are picked by timing would give other bits in each run.
        repeatable = {
            "deterministic": True,
            "combo_kernels": False,
            "benchmark_combo_kernel": False,
        }
        compilation: dict[str, object] = {
            "custom_ops": ["none"],
            "inductor_compile_config": repeatable,
        }
        if self.graphs:
            compilation["cudagraph_capture_sizes"] = [1, 8, 640]
        options = f"""{self.layouts[self.layout]} --load-format {self.load_format()}
            --skip-tokenizer-init --no-enable-prefix-caching
            --max-num-seqs 8 --max-num-batched-tokens 1024
            --gpu-memory-utilization 0.03 --kv-cache-memory-bytes {512 << 20}
            {"" if self.graphs else "--enforce-eager"}"""
        return ["vllm", "serve", str(self.model), *options.split(), "-cc", json.dumps(compilation)]

    def command(self, node: int) -> list[str]:
        if self.layout == "data":
            meeting = f"--data-parallel-address {HEAD} --data-parallel-rpc-port {PORT + 1}"
            meeting += " --data-parallel-start-rank 1" * node
        else:
            meeting = f"--nnodes 2 --node-rank {node} --master-addr {HEAD}"
        # Several API servers pick their ports long before they bind them, and may lose them.
        role = "--headless" if node else f"--host {HEAD} --port {PORT} --api-server-count 1"
        return [*self.serve(), *meeting.split(), *role.split()]

    def variables(self, node: int, cache: Path) -> dict[str, str]:
        return {"VLLM_HOST_IP": HEAD, "VLLM_CACHE_ROOT": str(cache), "VLLM_NO_USAGE_STATS": "1"}

    def complete(self, prompt: list[int], count: int) -> tuple[list[int], list[float]]:
        body = {"prompt": prompt, "max_tokens": count, "temperature": 0, "ignore_eos": True}
        body |= {"logprobs": 0, "return_token_ids": True, "return_tokens_as_token_ids": True}
        replica = {"X-data-parallel-rank": str(len(prompt) % 2)} if self.layout == "data" else {}
        choice = fetch("/v1/completions", body, replica)["choices"][0]
        return choice["token_ids"], choice["logprobs"]["token_logprobs"]


class VllmOnRay(Vllm):
    """As vLLM's own run_cluster.sh does it. Ray tells nodes apart by their addresses."""

    programs = ("vllm", "ray")
    layouts: ClassVar = {"tensor": "--tensor-parallel-size 2 --distributed-executor-backend ray"}

    def command(self, node: int) -> list[str]:
        start = f"""ray start --node-ip-address $VLLM_HOST_IP --num-gpus 1 --num-cpus 2
            --object-store-memory {128 << 20} --disable-usage-stats""".replace("\n", " ")
        if node:
            ports = "--min-worker-port 20000 --max-worker-port 21000"
            return ["sh", "-c", f"exec {start} {ports} --address 127.0.0.2:6379 --block"]
        # vLLM would copy the host id to both workers.
        script = f'{start} --head --include-dashboard false && exec env -u NCCL_HOSTID "$@"'
        return ["sh", "-c", script, "-", *self.serve(), "--host", HEAD, "--port", str(PORT)]

    def variables(self, node: int, cache: Path) -> dict[str, str]:
        own = {"VLLM_HOST_IP": f"127.0.0.{2 + node}", "RAY_DEDUP_LOGS": "0"}
        return super().variables(node, cache) | own | {"RAY_TMPDIR": str(cache.parent)}


class Sglang(Engine):
    programs = ("sglang",)
    layouts: ClassVar = {"tensor": "--tp-size 2"}

    def command(self, node: int) -> list[str]:
        options = f"""{self.layouts[self.layout]} --load-format {self.load_format()}
            --nnodes 2 --node-rank {node} --dist-init-addr {HEAD}:{PORT + 100}
            --host {HEAD} --port {PORT + node} --skip-tokenizer-init --skip-server-warmup
            --disable-radix-cache --max-running-requests 8 --chunked-prefill-size 1024
            --max-total-tokens 2048 --attention-backend triton --sampling-backend pytorch
            --grammar-backend none --disable-piecewise-cuda-graph
            {"--cuda-graph-bs 1" if self.graphs else "--disable-cuda-graph"}"""
        return ["sglang", "serve", "--model-path", str(self.model), *options.split()]

    def variables(self, node: int, cache: Path) -> dict[str, str]:
        # The others that share the GPU would look like an imbalance.
        return {"SGLANG_HOST_IP": HEAD, "SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK": "0"}

    def complete(self, prompt: list[int], count: int) -> tuple[list[int], list[float]]:
        sampling = {"max_new_tokens": count, "temperature": 0, "ignore_eos": True}
        body = {"input_ids": prompt, "sampling_params": sampling, "return_logprob": True}
        chosen = fetch("/generate", body)["meta_info"]["output_token_logprobs"]
        return [token for _, token, _ in chosen], [logprob for logprob, _, _ in chosen]


class LlamaCpp(Engine):
    """NCCL joins the RPC servers, of which each node has one. Node 0 has the HTTP server too."""

    programs = ("llama-server", "ggml-rpc-server")
    write_model = staticmethod(models.write_gguf)

    def command(self, node: int) -> list[str]:
        worker = f"ggml-rpc-server -H {HEAD} -p {PORT + 1 + node}"
        if node:
            return worker.split()
        options = f"""--rpc {HEAD}:{PORT + 1},{HEAD}:{PORT + 2} -dev RPC0,RPC1 -sm {self.layout}
            -ngl 99 -fa on -c 2048 -ub 1024 -np 1 --host {HEAD} --port {PORT}"""
        listening = " && ".join(f"(: <>/dev/tcp/{HEAD}/{PORT + 1 + n})" for n in range(2))
        script = f'{worker} & until {listening}; do sleep 0.5; done 2>/dev/null; exec "$@"'
        server = ["llama-server", "-m", str(self.model / "model.gguf"), *options.split()]
        return ["bash", "-c", script, "-", *server]

    def variables(self, node: int, cache: Path) -> dict[str, str]:
        return {} if self.graphs else {"GGML_CUDA_DISABLE_GRAPHS": "1"}

    def complete(self, prompt: list[int], count: int) -> tuple[list[int], list[float]]:
        body = {"prompt": prompt, "n_predict": count, "temperature": 0, "ignore_eos": True}
        body |= {"n_probs": 1, "cache_prompt": False}
        chosen = fetch("/completion", body)["completion_probabilities"]
        return [token["id"] for token in chosen], [token["logprob"] for token in chosen]


ENGINES = {"vllm": Vllm, "vllm-ray": VllmOnRay, "sglang": Sglang, "llama.cpp": LlamaCpp}
