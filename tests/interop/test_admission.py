"""Admission mode, driven by LangBot's own admission class over the SDK's own client.

Open-source LangBot as a whole cannot enter the mode. This needs nsjail and the test machine's volumes.
"""

import shutil

import pytest
from releases import SLOW_START, serve
from sdk import Sdk, SdkError, config

pytestmark = [
    pytest.mark.skipif(not shutil.which("nsjail"), reason="there is no nsjail on PATH"),
    pytest.mark.quotas,
    pytest.mark.users("root"),
]

POLICY = {"required": True, "workspace_quota_mb": 8, "readiness_cache_sec": 300}


def test_an_entitlement_opens_and_closes_a_sandbox(box, releases, nsjail_peer, monkeypatch):
    # Under emulation, a call that has to import LangBot and compile its packages takes minutes.
    monkeypatch.setattr("sdk.PATIENCE", 3 * SLOW_START)
    nsjail_peer(box)
    serve(box, releases["4.11.2"])
    sdk = Sdk(box, releases["4.11.2"])
    sdk.init(config(backend="nsjail", admission=POLICY))
    sdk.initialize()
    assert sdk.get_backend_info().items() >= {"name": "nsjail", "available": True}.items()
    with pytest.raises(SdkError, match=r"^BoxAdmissionError .*no grant"):
        sdk.execute(sdk.spec(cmd="true"))

    sdk.entitle(POLICY, revision=1, sessions=1)
    result = sdk.execute(sdk.spec(cmd="echo kept >file; head -c 16M /dev/zero >big"))
    assert result["session_id"] == "global" and result["exit_code"] == 1 and "disk limit" in result["stderr"]
    assert (sdk.workspace / "big").stat().st_size <= 8 << 20

    with pytest.raises(SdkError, match=r"^EntitlementUnavailableError "):
        sdk.entitle(POLICY, revision=2, sessions=0)
    assert box.session_names() == []
    with pytest.raises(SdkError, match=r"^BoxAdmissionError .*revoked"):
        sdk.execute(sdk.spec(cmd="true"))

    sdk.entitle(POLICY, revision=3, sessions=1)
    assert sdk.execute(sdk.spec(cmd="rm big; cat file"))["stdout"] == "kept"
    sdk.close()
