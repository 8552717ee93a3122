import subprocess
import sys
from pathlib import Path

from handid.launching import LocalServer


def test_generated_requests_never_break_the_server(tmp_path):
    with LocalServer(tmp_path, "--no-worker", dataset_root=str(tmp_path / "sets")) as server:
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/openapi.json",
            "--header",
            f"Authorization: Bearer {server.key}",
            "--checks",
            "not_a_server_error,response_schema_conformance",
            "--phases",
            "coverage,fuzzing",
            "--max-examples",
            "15",
            "--seed",
            "1",
            "--request-timeout",
            "20",
            # It could revoke its own key, and would then test nothing but 401.
            "--exclude-name",
            "DELETE /admin/keys/{key_id}",
        ]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=400)
    assert done.returncode == 0, done.stdout[-4000:]
