// Where a session stands, as far as its latest events tell.

export class Standing {
  running = false;
  todos = [];
  queued = new Map(); // a person's input that has yet to reach the model, by seq
  verdict = null; // only for as long as it is about the files as they are

  see({ seq, type, data, sourceEventSeqs = [] }) {
    switch (type) {
      case "turn/start":
      case "step/start":
        this.running = true;
        this.verdict = null;
        break;
      case "test/verdict":
        this.verdict = data.verdict;
        break;
      case "workspace/landed":
      case "workspace/held":
        this.verdict ??= "untested";
        break;
      case "workspace/undone":
        this.verdict = null;
        break;
      case "turn/end":
        this.running = false;
        break;
      case "inbox/queued":
        if (data.origin === "user") this.queued.set(seq, data);
        break;
      case "inbox/claimed":
      case "inbox/dropped":
        for (const source of sourceEventSeqs) this.queued.delete(source);
        break;
      case "session/forked":
        this.queued.clear();
        break;
      case "tool/result":
        this.todos = data.display?.todos ?? this.todos;
    }
  }
}
