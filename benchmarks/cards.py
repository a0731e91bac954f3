"""Train the default model of each of the six benchmarks, and copy its card to model_cards/.

Run: python benchmarks/cards.py --data DATA
"""

import shutil

from common import ONE_THREAD, ROOT, arguments, trained, update_row

TASKS = ("wsj", "conll2003", "sst2", "snli", "semcor", "brown")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    args = parser.parse_args()
    args.runs.mkdir(parents=True, exist_ok=True)
    for task in args.tasks:
        folder = args.runs / f"prism-{task}"
        figures = trained(folder, "--task", task, "--data-dir", args.data / task, env=ONE_THREAD)
        shutil.copyfile(folder / "README.md", ROOT / "model_cards" / f"{task}.md")
        update_row("cards", task, figures)


if __name__ == "__main__":
    main()
