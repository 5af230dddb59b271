"""Open a log without being led to a file that its writer could not read."""

import errno
import os
import stat

_MAX_LINKS = 40
_DIRECTORY = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class UntrustedLink(OSError):
    pass


def open_log(path: str, beside: str | None = None, *, follow_links: bool = True) -> int:
    """A symbolic link is followed only if root, our user or the owner of the file made it.

    Given `beside`, opens the file of that name in the directory where `path` leads, by the same rule.
    The path is walked one descriptor at a time, so nothing can be swapped between check and use.
    """
    remaining = path.split("/")[::-1]
    link_owners: list[int] = []
    current = os.open("/", _DIRECTORY)
    try:
        while remaining:
            if not (name := remaining.pop()):
                continue
            if beside and not remaining and not _is_link(name, current):
                name, beside = beside, None
            if remaining and (below := _enter(name, current)) is not None:
                current, parent = below, current
                os.close(parent)
                continue
            status = os.stat(name, dir_fd=current, follow_symlinks=False)
            flags = _DIRECTORY if remaining else _FILE
            if stat.S_ISLNK(status.st_mode):
                if not follow_links:
                    raise UntrustedLink(errno.EACCES, "a part of its path has become a symbolic link")
                target = os.readlink(name, dir_fd=current)
                again = os.stat(name, dir_fd=current, follow_symlinks=False)
                link_owners += {status.st_uid, again.st_uid}
                if len(link_owners) > _MAX_LINKS:
                    raise OSError(errno.ELOOP, "too many symbolic links")
                remaining += target.split("/")[::-1]
                name, flags = "/" if target.startswith("/") else ".", _DIRECTORY
            elif not remaining and not stat.S_ISREG(status.st_mode):
                raise OSError(errno.EINVAL, "is not a regular file")  # opening a device can act on it
            current, parent = os.open(name, flags, dir_fd=current), current
            os.close(parent)
        status = os.fstat(current)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "is not a regular file")
        if strangers := set(link_owners) - {0, os.geteuid(), status.st_uid}:
            cause = f"reached by a link of user {min(strangers)}, who does not own it"
            raise UntrustedLink(errno.EACCES, cause)
    except BaseException:
        os.close(current)
        raise
    return current


def _enter(name: str, directory: int) -> int | None:
    """The usual step, into a plain directory. None for a link, and for whatever else needs a closer look."""
    try:
        return os.open(name, _DIRECTORY, dir_fd=directory)
    except OSError:
        return None


def _is_link(name: str, directory: int) -> bool:
    try:
        return stat.S_ISLNK(os.stat(name, dir_fd=directory, follow_symlinks=False).st_mode)
    except FileNotFoundError:
        return False
