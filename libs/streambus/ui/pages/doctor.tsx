import { useContext } from 'preact/hooks';
import { Badge, Card, Heading, Loaded, Text } from '../parts/basics.js';
import { adviceOf, Diagnosed } from '../parts/findings.js';
import { Table } from '../parts/table.js';

export function DoctorPage() {
  return (
    <>
      <Heading title="Doctor" note="Every check of the servers and the namespace, the worst first." />
      <Loaded query={useContext(Diagnosed)}>
        {({ verdict, findings }) => (
          <Card title={verdict}>
            <Table
              rows={findings}
              keyOf={({ check, message }) => check + message}
              empty="No findings."
              columns={{
                Level: ({ level }) => <Badge state={level} />,
                Check: ({ check }) => <b>{check}</b>,
                Finding: (finding) => (
                  <>
                    <Text>{finding.message}</Text>
                    <p class="muted">
                      <Text>{adviceOf(finding)}</Text>
                    </p>
                  </>
                ),
              }}
            />
          </Card>
        )}
      </Loaded>
    </>
  );
}
