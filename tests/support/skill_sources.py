"""Packages and archives for the tests of box skill install."""

import io
import tarfile
import zipfile


def skill_md(name, body="Do it.\n"):
    return f"---\nname: {name}\ndescription: The {name} skill.\n---\n{body}"


def tar_of(files, compression="gz"):
    """A value is a file's text, or the attributes of its TarInfo."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            data = content.encode() if isinstance(content, str) else b""
            entry.size = len(data)
            for key, value in ({} if isinstance(content, str) else content).items():
                setattr(entry, key, value)
            archive.addfile(entry, io.BytesIO(data))
    return stream.getvalue()


def zip_of(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def link(target):
    return {"type": tarfile.SYMTYPE, "linkname": target}


def installed(box):
    return sorted(skill["name"] for skill in box.json("skill", "list", status=0)["skills"])


def files_in(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir())
