"""The file tools' newer results, as an MCP client gets them."""

import base64

from test_mcp_serve import Stdio


def test_an_image_a_loose_edit_and_a_long_line(box):
    png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".ljust(3840 << 10, b"\1")  # the largest that read gives
    box.write("a.png", png)
    path = box.write("f", ("\tone\r\n" + "x" * 60000 + "needle").encode("utf-16"))
    client = Stdio(box)
    image = client.call("read", path="a.png")["content"][0]
    assert image == {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png).decode()}
    assert "indentation" in client.call("edit", path="f", old_string="  one", new_string="  two")["content"][0]["text"]
    assert path.read_bytes().decode("utf-16").startswith("\ttwo\r\n")
    hit = client.call("grep", pattern="needle", path="f")["structuredContent"]["matches"][0]
    page = client.call("read", path="f", offset=hit["line"], column=hit["column"])
    assert page["structuredContent"]["content"] == "needle"
    client.close()
