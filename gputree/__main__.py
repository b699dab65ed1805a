from gputree.cli import whole_process

whole_process()
