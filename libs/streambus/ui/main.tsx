import 'uplot/dist/uPlot.min.css';
import './styles/base.css';
import './styles/layout.css';
import './styles/parts.css';
import './styles/map.css';
import { render } from 'preact';
import { App } from './app.js';
import { keepScroll } from './scroll.js';

render(<App />, document.body.appendChild(document.createElement('div')));
keepScroll();
