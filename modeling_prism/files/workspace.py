"""Moved."""

from .folders import WORK_FOLDER, RUN_FILE, is_main_process, locked, check_writable, work_folder, resume, differences, replacing, flush, write_json, read_json
