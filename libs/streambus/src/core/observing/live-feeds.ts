import type { Observable } from 'rxjs';
import { type FeedParts, LiveFeed } from './live-feed.js';
import type { LiveMessage, LiveRequest } from './live-options.js';

/** The open feeds of a process. */
export class LiveFeeds {
  private readonly feeds = new Set<LiveFeed>();
  private stopped = false;

  constructor(private readonly parts: FeedParts) {}

  open(request: LiveRequest): Promise<Observable<LiveMessage>> {
    const feed = new LiveFeed(request, this.parts);
    this.feeds.add(feed);
    feed.signal.addEventListener('abort', () => this.feeds.delete(feed));
    if (this.stopped) feed.end();
    return feed.open();
  }

  stop(): void {
    this.stopped = true;
    for (const feed of this.feeds) feed.end();
  }
}
