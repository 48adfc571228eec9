import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { plainText } from '../../src/core/reporting/plain-text.js';
import { readOnly } from '../api.js';
import { Text } from './basics.js';

/** A change that awaits the operator's consent. It keeps the target that it was made with, whatever the page shows next. */
export interface Proposal {
  /** On the button. */
  verb: string;
  /** Names the target as the operator knows it, and what will follow. */
  question: string;
  /** Gives a sentence that says what has happened, or fails with one. */
  run: (reason: string) => Promise<string>;
  look?: 'primary' | 'danger';
}

interface Outcome {
  text: string;
  failed: boolean;
}

const SHOWN_MS = 6_000;
const DOUBLE_CLICK_MS = 500;
const desk = new EventTarget();
let settling: number | undefined;

export function propose(proposal: Proposal): void {
  desk.dispatchEvent(new CustomEvent('proposal', { detail: proposal }));
}

export function announce(outcome: Outcome): void {
  desk.dispatchEvent(new CustomEvent('outcome', { detail: outcome }));
}

/** The second half of a double click must not land on whatever has just come under the pointer. */
function ignorePointer(): void {
  const { classList } = document.documentElement;
  classList.add('settling');
  clearTimeout(settling);
  settling = window.setTimeout(() => classList.remove('settling'), DOUBLE_CLICK_MS);
}

function useLatest<Detail>(name: string) {
  const [detail, setDetail] = useState<Detail>();
  useEffect(() => {
    const hear = (event: Event) => setDetail((event as CustomEvent<Detail>).detail);
    desk.addEventListener(name, hear);
    return () => desk.removeEventListener(name, hear);
  }, []);
  return [detail, () => setDetail(undefined)] as const;
}

/** A button that proposes a change. A read-only dashboard has none. */
export function Action(proposal: Proposal) {
  if (readOnly) return null;
  return (
    <button type="button" class={proposal.look} onClick={() => propose(proposal)}>
      {proposal.verb}
    </button>
  );
}

/** The one dialog through which every change goes. */
export function Consent() {
  const [proposal, dismiss] = useLatest<Proposal>('proposal');
  useEffect(() => {
    addEventListener('hashchange', dismiss);
    return () => removeEventListener('hashchange', dismiss);
  }, []);
  return proposal ? <Dialog {...proposal} onClose={dismiss} /> : null;
}

function Dialog({ verb, question, run, look = 'primary', onClose }: Proposal & { onClose: () => void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const reason = useRef<HTMLInputElement>(null);
  const begun = useRef(false);
  const [busy, setBusy] = useState(false);
  useLayoutEffect(() => {
    ignorePointer();
    dialog.current!.showModal();
  }, []);
  const close = () => {
    ignorePointer();
    dialog.current?.close();
  };
  const agree = async () => {
    if (begun.current) return;
    begun.current = true;
    setBusy(true);
    const outcome = await run(reason.current!.value.trim()).then(
      (text) => ({ text, failed: false }),
      (error: Error) => ({ text: error.message, failed: true }),
    );
    close();
    announce(outcome);
  };
  return (
    <dialog ref={dialog} aria-label={plainText(question)} onClose={onClose}>
      <p>{plainText(question)}</p>
      <label>
        Reason <input ref={reason} maxLength={1_000} placeholder="For the audit log. Leave personal data out." />
      </label>
      <div class="actions">
        <button type="button" autofocus onClick={close}>
          {busy ? 'Close' : 'Go back'}
        </button>
        <button type="button" class={look} aria-disabled={busy} onClick={() => void agree()}>
          {busy ? 'Working…' : verb}
        </button>
      </div>
    </dialog>
  );
}

/** A failure stays until it is dismissed, or `place` is left. */
export function Toast({ place }: { place: string }) {
  const [outcome, dismiss] = useLatest<Outcome>('outcome');
  useEffect(dismiss, [place]);
  useEffect(() => {
    const timer = outcome?.failed === false ? setTimeout(dismiss, SHOWN_MS) : undefined;
    return () => clearTimeout(timer);
  }, [outcome]);
  return (
    <div class="toast" role="status">
      {outcome && (
        <div class={`notice ${outcome.failed ? 'bad' : 'good'}`}>
          <Text>{outcome.text}</Text>
          <button onClick={dismiss}>Dismiss</button>
        </div>
      )}
    </div>
  );
}
